"""The `httpGet` action of probes and lifecycle hooks, with the kubelet's headers, redirects and fallback."""

import asyncio
import re
import ssl
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import cache
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from covey.api.objects import Obj
from covey.kubelet.probes import http1, http2
from covey.kubelet.probes.response import HandlerError, Headers, Response

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Connect = Callable[[str, int, ssl.SSLContext | None], AbstractAsyncContextManager[Streams]]

_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
#: A body that does not matter is still read for this long, or the server's log would fill with broken pipes.
_BODY_GRACE_SECONDS = 0.1
_HTTP1_ONLY = ("connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade")


async def probe(connect: Connect, host: str, port: int, action: Obj) -> int:
    """Returns the status code. Raises if the body is cut short."""
    headers = _headers(action.get("httpHeaders", ()), "kube-probe/1.34")
    return await _follow(connect, _url(host, port, action), headers, is_hook=False)


async def hook(connect: Connect, host: str, port: int, action: Obj) -> None:
    """Any status will do. HTTPS falls back to HTTP on a plain port, without the Authorization header."""
    url, headers = _url(host, port, action), _headers(action.get("httpHeaders", ()), "kube-lifecycle/1.34")
    try:
        await _follow(connect, url, headers, is_hook=True)
    except ssl.SSLError:
        if not await _answers_tls_with_http(connect, host, port):
            raise
        headers = [header for header in headers if header[0].lower() != "authorization"]
        await _follow(connect, url._replace(scheme="http"), headers, is_hook=True)


def _url(host: str, port: int, action: Obj) -> SplitResult:
    scheme, path = action.get("scheme", "HTTP").lower(), action.get("path", "").removeprefix("/")
    return urlsplit(f"{scheme}://{host}:{port}/{path}")


def _headers(given: Sequence[Obj], user_agent: str) -> Headers:
    """An empty value removes a default header. An empty Host means the address."""
    headers = [(header["name"], header.get("value", "")) for header in given]
    if any(re.search(r"[\r\n]", name + value) for name, value in headers):
        raise HandlerError("a header contains a line break")
    named = {name.lower() for name, _ in headers}
    defaults = [h for h in (("User-Agent", user_agent), ("Accept", "*/*")) if h[0].lower() not in named]
    return defaults + [(n, v) for n, v in headers if v or n.lower() not in ("host", "user-agent", "accept")]


async def _follow(connect: Connect, url: SplitResult, headers: Headers, *, is_hook: bool) -> int:
    """Follows the redirects that stay on the same host."""
    for _ in range(_MAX_REDIRECTS):
        tls = _unverified_tls(offer_h2=not is_hook) if url.scheme == "https" else None
        async with connect(url.hostname or "", url.port or (443 if tls else 80), tls) as streams:
            response = await _get(streams, url, headers)
            location = response.headers.get("location") if response.status in _REDIRECTS else None
            target = urlsplit(urljoin(url.geturl(), location)) if location else None
            is_last = target is None or target.hostname != url.hostname
            if is_last and not is_hook and response.status < 400:
                await response.read_body()
            else:
                with suppress(EOFError, OSError, HandlerError, asyncio.LimitOverrunError):
                    async with asyncio.timeout(_BODY_GRACE_SECONDS):
                        await response.read_body()
        if target is None or is_last:
            return response.status
        url = target
    raise HandlerError(f"stopped after {_MAX_REDIRECTS} redirects")


async def _get(streams: Streams, url: SplitResult, headers: Headers) -> Response:
    target = quote(url.path + (f"?{url.query}" if url.query else ""), safe="/?&=%:@+,;$!*'()[]") or "/"
    host = next((value for name, value in headers if name.lower() == "host"), url.netloc)
    headers = [header for header in headers if header[0].lower() != "host"]
    session = streams[1].get_extra_info("ssl_object")
    if session is None or session.selected_alpn_protocol() != "h2":
        return await http1.get(*streams, host, target, headers)
    pseudo = [(":method", "GET"), (":scheme", "https"), (":authority", host), (":path", target)]
    return await http2.request(*streams, pseudo + [h for h in headers if h[0].lower() not in _HTTP1_ONLY])


async def _answers_tls_with_http(connect: Connect, host: str, port: int) -> bool:
    """The kubelet falls back only then. OpenSSL does not say what it was sent, so this asks again."""
    hello = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        _unverified_tls(offer_h2=False).wrap_bio(ssl.MemoryBIO(), hello).do_handshake()
    async with connect(host, port, None) as (reader, writer):
        writer.write(hello.read())
        return await reader.readexactly(5) == b"HTTP/"


@cache
def _unverified_tls(*, offer_h2: bool) -> ssl.SSLContext:
    """Like the kubelet, it verifies no certificate, and offers HTTP/2 in probes but not in hooks."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if offer_h2:
        context.set_alpn_protocols(["h2", "http/1.1"])
    return context
