"""Requests to an API server: credentials, retries, and every failure as an `ApiError`."""

import asyncio
import os
import random
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import orjson
from yarl import URL

from covey.api.errors import ApiError, Unauthorized, Unavailable
from covey.api.objects import Obj
from covey.api.verbs import Warn
from covey.client.auth import Identities, Identity, tls_context
from covey.client.headers import retry_after, warning_texts
from covey.client.kubeconfig import Connection
from covey.client.proxy_env import proxy_for

Query = Sequence[tuple[str, str]]
_Result = TypeVar("_Result")

RETRIES = 10
CONNECT_SECONDS = 10
#: kube-apiserver itself gives up on a request after a minute.
ANSWER_SECONDS = 70
_KEEP_ALIVE = (  # a peer that vanished is noticed within 30 s
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
)


class _Refusal(Exception):
    def __init__(self, error: ApiError, headers: Mapping[str, str], warnings: list[str]) -> None:
        self.error, self.delay, self.warnings = error, retry_after(headers), warnings


class Transport:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._identities = Identities(connection)
        self._tls: tuple[bytes, ssl.SSLContext] | None = None
        self._proxy = connection.proxy or proxy_for(connection.server, os.environ)
        self._session = aiohttp.ClientSession(
            # No limit, or watches, which hold their connections, would starve requests.
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_probing_socket),
            timeout=aiohttp.ClientTimeout(total=ANSWER_SECONDS, connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            raise_for_status=_raise_refusal,
            max_field_size=64 * 1024,
        )

    async def close(self) -> None:
        await self._session.close()

    async def json(self, method: str, path: str, query: Query = (), body: Any = None, **options: Any) -> Obj:
        return self.decode(await self.raw(method, path, query, body, **options))

    async def raw(
        self,
        method: str,
        path: str,
        query: Query = (),
        body: Any = None,
        *,
        content_type: str = "application/json",
        warn: Warn | None = None,
        retries: int = RETRIES,
    ) -> bytes:
        data = None if body is None else orjson.dumps(body)
        send = partial(
            self._session.request, method, self._url(path, query), data=data, allow_redirects=False
        )
        response = await self._attempt(send, content_type if data else None, warn, retries)
        with self.failures():
            async with response:
                content = await response.read()
        _report(_warnings(response), warn)
        return content

    async def stream(self, path: str, query: Query, silence: float | None = None) -> aiohttp.ClientResponse:
        """A response to read under `failures` and then close. A read gives up after `silence` seconds."""
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=silence)
        send = partial(self._session.get, self._url(path, query), timeout=timeout, allow_redirects=False)
        return await self._attempt(send)

    async def websocket(
        self, path: str, query: Query, protocols: Sequence[str]
    ) -> aiohttp.ClientWebSocketResponse:
        return await self._attempt(
            partial(self._session.ws_connect, self._url(path, query), protocols=protocols)
        )

    def decode(self, content: bytes) -> Obj:
        with suppress(orjson.JSONDecodeError):
            if isinstance(value := orjson.loads(content), dict):
                return value
        raise Unavailable(f"{self._connection.server} did not answer with a JSON object: {content[:80]!r}")

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(f"cannot reach {self._connection.server}: {_cause(error)}") from error

    async def _attempt(
        self,
        send: Callable[..., Awaitable[_Result]],
        content_type: str | None = None,
        warn: Warn | None = None,
        retries: int = RETRIES,
    ) -> _Result:
        """Only a request that the server says it did not act on is sent again."""
        identity, renewed = await self._identities.current(), False
        while True:
            try:
                with self.failures():
                    return await send(**self._options(identity, content_type))
            except _Refusal as refusal:
                error = refusal.error
                if isinstance(error, Unauthorized) and not renewed:
                    refused, renewed = identity, True
                    if (identity := await self._identities.current(refused)) != refused:
                        continue
                if refusal.delay is None or not retries or not (error.code == 429 or error.code >= 500):
                    _report(refusal.warnings, warn)
                    raise error from None
                retries -= 1
                await asyncio.sleep(refusal.delay * random.uniform(1, 1.25))

    def _options(self, identity: Identity, content_type: str | None) -> dict[str, Any]:
        connection = self._connection
        headers = [("User-Agent", "covey"), ("Accept", "application/json, */*"), *connection.headers]
        if identity.token:
            if not identity.token.isprintable():
                raise Unauthorized("the bearer token holds a control character")
            headers.append(("Authorization", f"Bearer {identity.token}"))
        if content_type:
            headers.append(("Content-Type", content_type))
        options: dict[str, Any] = {"headers": headers, "proxy": self._proxy}
        if connection.server.startswith("https:"):
            # Connections are pooled by context, so a new certificate gets new connections.
            if self._tls is None or self._tls[0] != identity.certificate:
                self._tls = identity.certificate, tls_context(connection, identity.certificate)
            options |= {"ssl": self._tls[1], "server_hostname": connection.server_name}
        return options

    def _url(self, path: str, query: Query) -> URL:
        suffix = f"?{urlencode(query, quote_via=quote)}" if query else ""
        return URL(f"{self._connection.server}{quote(path, safe='/:')}{suffix}", encoded=True)


async def _raise_refusal(response: aiohttp.ClientResponse) -> None:
    """A session hook, because a failed WebSocket handshake would otherwise lose its Status."""
    if response.status < 300:
        return
    content = await response.read()
    response.release()
    try:
        status = orjson.loads(content)
    except orjson.JSONDecodeError:
        status = None
    if not isinstance(status, dict) or status.get("kind") != "Status":
        text = " ".join(content[:300].decode(errors="replace").split())
        status = {"message": f"the server answered {response.status} {response.reason}: {text}".rstrip(": ")}
    error = ApiError.from_status({**status, "code": response.status})
    raise _Refusal(error, response.headers, _warnings(response))


def _warnings(response: aiohttp.ClientResponse) -> list[str]:
    return warning_texts(response.headers.getall("Warning", ()))


def _report(warnings: list[str], warn: Warn | None) -> None:
    if warn:
        for text in warnings:
            warn(text)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error.os_error) or type(error.os_error).__name__
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    made = socket.socket(*address[:3])
    for level, option, value in _KEEP_ALIVE:
        made.setsockopt(level, option, value)
    return made
