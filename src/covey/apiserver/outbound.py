"""The API server's own HTTP requests: to webhooks and aggregated APIs, and for the `proxy` subresource."""

import asyncio
import base64
import random
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import orjson

from covey.api.endpointslices import ready_endpoints
from covey.api.errors import CoveyError
from covey.api.objects import Key, Obj
from covey.api.resources import ENDPOINT_SLICES, SERVICES
from covey.api.selectors import Scope, Selector
from covey.api.well_known import SERVICE_NAME
from covey.client.proxy_env import is_loopback
from covey.linux.syscalls import memfd_create
from covey.linux.threads import ThreadPool
from covey.store.store import MAX_OBJECT_BYTES, Store

_TLS_THREAD = ThreadPool("outbound-tls")


class CallFailed(CoveyError):
    """No usable answer came. The message completes "failed calling webhook NAME: "."""


class Outbound:
    def __init__(self, store: Store) -> None:
        self._store = store
        #: Makes a socket in the cluster's network, at the API's address. None under --simulate.
        self.new_socket: Callable[[], Awaitable[socket.socket]] | None = None
        self.calls_webhooks = True
        self.offline = True

    def why_skipped(self, client_config: Obj) -> str | None:
        if not self.calls_webhooks:
            return "the cluster runs with --no-webhooks"
        return "its pods are only simulated" if "service" in client_config and not self.new_socket else None

    def endpoint(self, service: Key, port: int | str) -> tuple[str, int]:
        """The address of one ready endpoint. `port` is the Service's, by number or by name."""
        if (found := self._store.latest(SERVICES.id, service)) is None:
            raise CallFailed(f'service "{service.name}" not found')
        names = [
            p.get("name", "")
            for p in found["spec"].get("ports", ())
            if port in (p["port"], p.get("name", ""))
        ]
        if not names:
            raise CallFailed(f'no service port {port} found for service "{service.name}"')
        scope = Scope(service.namespace, Selector.from_map({SERVICE_NAME: service.name}))
        addresses = [
            (endpoint["addresses"][0], each["port"])
            for slice_ in self._store.latest_in(ENDPOINT_SLICES.id, scope)
            for each in slice_.get("ports") or ()
            if each.get("name", "") == names[0] and "port" in each and slice_["addressType"] == "IPv4"
            for endpoint in ready_endpoints(slice_)
        ]
        if not addresses:
            raise CallFailed(f'no endpoints available for service "{service.name}"')
        return random.choice(addresses)

    async def post_review(self, client_config: Obj, review: Obj, seconds: int) -> Obj:
        """Sends an AdmissionReview or a ConversionReview, and returns the `response` in the answer."""
        service = client_config.get("service")
        host = service and f"{service['name']}.{service['namespace']}.svc"
        url = (
            f"https://{host}:{service.get('port', 443)}{service.get('path', '/')}"
            if service
            else client_config.get("url", "")
        )
        url += f"?timeout={seconds}s"
        try:
            async with asyncio.timeout(seconds):
                options: dict[str, Any] = {"ssl": await client_tls_context(client_config.get("caBundle", ""))}
                address = service and self.endpoint(
                    Key(service["namespace"], service["name"]), service.get("port", 443)
                )
                headers = {"Content-Type": "application/json", "Accept": "application/json"}
                async with self.request(
                    "POST", url, address, headers=headers, data=orjson.dumps(review), **options
                ) as answer:
                    body = await read_body(
                        answer, MAX_OBJECT_BYTES * (2 + len(review["request"].get("objects", ())))
                    )
        except TimeoutError:
            raise CallFailed(f'failed to call webhook: Post "{url}": context deadline exceeded') from None
        except CallFailed as error:
            raise CallFailed(f'failed to call webhook: Post "{url}": {error}') from None
        if answer.status >= 300:
            raise CallFailed(
                f"failed to call webhook: status {answer.status}: {body[:200].decode(errors='replace')}"
            )
        return _response_in(body, review)

    @asynccontextmanager
    async def request(
        self, method: str, url: str, address: tuple[str, int] | None, **options: Any
    ) -> AsyncIterator[Any]:
        """Yields aiohttp's response. With `address`, the request goes there, in the cluster's network."""
        import aiohttp
        from yarl import URL

        async with AsyncExitStack() as stack:
            try:
                target, factory = URL(url, encoded=True), None
                if address is None and self.offline and not is_loopback(urlsplit(url).hostname or ""):
                    raise CallFailed("the cluster is offline, and calls URLs on loopback only")
                if address is not None:
                    if self.new_socket is None:
                        raise CallFailed("the cluster only simulates its pods")
                    inside = stack.enter_context(await self.new_socket())
                    factory = lambda _: socket.socket(fileno=inside.detach())  # noqa: E731
                    options["headers"] = [("Host", target.raw_authority), *_pairs(options.get("headers", ()))]
                    options |= {"server_hostname": target.raw_host} if target.scheme == "https" else {}
                    target = target.with_host(address[0]).with_port(address[1])
                session = aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(socket_factory=factory),
                    timeout=aiohttp.ClientTimeout(),
                    auto_decompress=False,
                    skip_auto_headers=("Accept-Encoding", "Content-Type"),
                )
                await stack.enter_async_context(session)
                sent = session.request(method, target, allow_redirects=False, **options)
                yield await stack.enter_async_context(sent)
            except (aiohttp.ClientError, ValueError) as error:
                raise CallFailed(_describe(error)) from None


def review_version_for(accepted: Iterable[str]) -> str:
    """The version of review to send: the first that a webhook accepts and covey knows."""
    return next((version for version in accepted if version in ("v1", "v1beta1")), "v1")


async def client_tls_context(ca_bundle: str, key_pem: str = "", verify: bool = True) -> ssl.SSLContext:
    """`ca_bundle` is PEM in base64; without one, the host's roots are trusted. `key_pem` is a client's key
    and certificate."""
    try:
        return await _TLS_THREAD.run(_tls_context, ca_bundle, key_pem, verify)
    except (ssl.SSLError, ValueError):
        raise CallFailed("unable to load root certificates: unable to parse bytes as PEM block") from None


@lru_cache(maxsize=64)
def _tls_context(ca_bundle: str, key_pem: str, verify: bool) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=base64.b64decode(ca_bundle).decode() or None)
    # As Go: a name must be among the alternative names, and a CA need not meet RFC 5280.
    context.hostname_checks_common_name = False
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key_pem:
        load_key(context, key_pem)
    return context


def load_key(context: ssl.SSLContext, pem: str) -> None:
    with open(memfd_create("covey-tls"), "w") as file:  # `ssl` loads keys only by path
        file.write(pem)
        file.flush()
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")


def _pairs(headers: Any) -> Any:
    return headers.items() if isinstance(headers, dict) else headers


async def read_body(answer: Any, limit: int) -> bytes:
    body = bytearray()
    async for chunk in answer.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise CallFailed(f"the answer is larger than {limit} bytes")
    return bytes(body)


def _response_in(body: bytes, review: Obj) -> Obj:
    try:
        answer = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise CallFailed(f"failed to call webhook: the answer is not JSON: {error}") from None
    if not isinstance(answer, dict) or not isinstance(response := answer.get("response"), dict):
        raise CallFailed("received invalid webhook response: webhook response was absent")
    if review["apiVersion"].endswith("/v1"):  # v1beta1 never asked for these
        for field, wanted, found in (
            ("response.uid", review["request"]["uid"], response.get("uid", "")),
            ("apiVersion", review["apiVersion"], answer.get("apiVersion", "")),
            ("kind", review["kind"], answer.get("kind", "")),
        ):
            if found != wanted:
                raise CallFailed(
                    f'received invalid webhook response: expected {field}="{wanted}", got "{found}"'
                )
    return response


def _describe(error: Exception) -> str:
    if isinstance(cause := error.__cause__, ssl.SSLCertVerificationError):
        return f"tls: failed to verify certificate: {cause.verify_message}"
    if isinstance(cause, ConnectionRefusedError):
        return "connect: connection refused"
    return str(error) or type(error).__name__
