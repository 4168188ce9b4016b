"""Sends HTTP requests to an API server, like client-go's `rest.Request`. It adds credentials, retries, and
turns every failure into an `ApiError`."""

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
from covey.client.auth import Credential, CredentialProvider, tls_context
from covey.client.headers import retry_after, warning_texts
from covey.client.kubeconfig import RestConfig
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


class _ErrorResponse(Exception):
    """A response with a status of 300 or more."""

    def __init__(self, error: ApiError, headers: Mapping[str, str], warnings: list[str]) -> None:
        self.error, self.delay, self.warnings = error, retry_after(headers), warnings


class Transport:
    def __init__(self, config: RestConfig) -> None:
        self._config = config
        self._credentials = CredentialProvider(config)
        self._tls: tuple[bytes, ssl.SSLContext] | None = None
        self._proxy = config.proxy or proxy_for(config.server, os.environ)
        self._session = aiohttp.ClientSession(
            # No limit, or watches, which hold their connections, would starve requests.
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_keep_alive_socket),
            timeout=aiohttp.ClientTimeout(total=ANSWER_SECONDS, connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            raise_for_status=_raise_for_status,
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
        answer_seconds: float | None = ANSWER_SECONDS,
    ) -> bytes:
        data = None if body is None else orjson.dumps(body)
        timeout = aiohttp.ClientTimeout(total=answer_seconds, connect=CONNECT_SECONDS)
        send = partial(
            self._session.request,
            method,
            self._url(path, query),
            data=data,
            allow_redirects=False,
            timeout=timeout,
        )
        response = await self._send_with_retries(send, content_type if data else None, warn, retries)
        with self.translate_errors():
            async with response:
                content = await response.read()
        _report_warnings(_warnings(response), warn)
        return content

    async def stream(
        self, path: str, query: Query, idle_timeout: float | None = None
    ) -> aiohttp.ClientResponse:
        """Start a GET. Read the response inside `translate_errors`, then close it. A read times out after
        `idle_timeout` seconds."""
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=idle_timeout)
        send = partial(self._session.get, self._url(path, query), timeout=timeout, allow_redirects=False)
        return await self._send_with_retries(send)

    async def websocket(
        self, path: str, query: Query, protocols: Sequence[str]
    ) -> aiohttp.ClientWebSocketResponse:
        return await self._send_with_retries(
            partial(self._session.ws_connect, self._url(path, query), protocols=protocols)
        )

    def decode(self, content: bytes) -> Obj:
        with suppress(orjson.JSONDecodeError):
            if isinstance(value := orjson.loads(content), dict):
                return value
        raise Unavailable(f"{self._config.server} did not answer with a JSON object: {content[:80]!r}")

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise network errors as `Unavailable`."""
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(f"cannot reach {self._config.server}: {_describe_error(error)}") from error

    async def _send_with_retries(
        self,
        send: Callable[..., Awaitable[_Result]],
        content_type: str | None = None,
        warn: Warn | None = None,
        retries: int = RETRIES,
    ) -> _Result:
        """Send a request. It is repeated only when the server says that it did not act on it."""
        credential, renewed = await self._credentials.current(), False
        while True:
            try:
                with self.translate_errors():
                    return await send(**self._request_options(credential, content_type))
            except _ErrorResponse as failure:
                error = failure.error
                if isinstance(error, Unauthorized) and not renewed:
                    refused, renewed = credential, True
                    if (credential := await self._credentials.current(refused)) != refused:
                        continue
                if failure.delay is None or not retries or not (error.code == 429 or error.code >= 500):
                    _report_warnings(failure.warnings, warn)
                    raise error from None
                retries -= 1
                await asyncio.sleep(failure.delay * random.uniform(1, 1.25))

    def _request_options(self, credential: Credential, content_type: str | None) -> dict[str, Any]:
        config = self._config
        headers = [("User-Agent", "covey"), ("Accept", "application/json, */*"), *config.headers]
        if credential.token:
            if not credential.token.isprintable():
                raise Unauthorized("the bearer token holds a control character")
            headers.append(("Authorization", f"Bearer {credential.token}"))
        if content_type:
            headers.append(("Content-Type", content_type))
        options: dict[str, Any] = {"headers": headers, "proxy": self._proxy}
        if config.server.startswith("https:"):
            # Connections are pooled by context, so a new certificate gets new connections.
            if self._tls is None or self._tls[0] != credential.certificate:
                self._tls = credential.certificate, tls_context(config, credential.certificate)
            options |= {"ssl": self._tls[1], "server_hostname": config.server_name}
        return options

    def _url(self, path: str, query: Query) -> URL:
        suffix = f"?{urlencode(query, quote_via=quote)}" if query else ""
        return URL(f"{self._config.server}{quote(path, safe='/:')}{suffix}", encoded=True)


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    """Raise `_ErrorResponse`. This is a session hook, because a failed WebSocket handshake would otherwise
    lose its Status."""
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
    raise _ErrorResponse(error, response.headers, _warnings(response))


def _warnings(response: aiohttp.ClientResponse) -> list[str]:
    return warning_texts(response.headers.getall("Warning", ()))


def _report_warnings(warnings: list[str], warn: Warn | None) -> None:
    if warn:
        for text in warnings:
            warn(text)


def _describe_error(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error.os_error) or type(error.os_error).__name__
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


def _keep_alive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    sock = socket.socket(*address[:3])
    for level, option, value in _KEEP_ALIVE:
        sock.setsockopt(level, option, value)
    return sock
