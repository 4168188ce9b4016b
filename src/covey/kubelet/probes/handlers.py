"""Runs the exec, httpGet, tcpSocket, grpc and sleep handlers of probes and lifecycle hooks."""

import asyncio
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, urljoin, urlsplit

from covey.api.objects import Obj
from covey.kubelet.container.environment import expand
from covey.kubelet.probes import grpc
from covey.kubelet.server.exec import ExecProcess
from covey.linux.net.network_thread import NetworkThread
from covey.linux.sandbox.sandbox import Sandbox, SandboxError

_MAX_OUTPUT_BYTES = 1024
_MAX_BODY_BYTES = 10 << 10
_MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_STATUS_LINE = re.compile(rb"HTTP/\d\.\d (\d{3})")
_LOCATION = re.compile(rb"^location:[ \t]*(\S+)", re.IGNORECASE | re.MULTILINE)
_LENGTH = re.compile(rb"^content-length:[ \t]*(\d{1,18})", re.IGNORECASE | re.MULTILINE)
_BODY_GRACE = 0.1


class _HandlerError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class HandlerRunner:
    """Combines upstream's prober and HandlerRunner. Requests come from the node's side of the pod's link."""

    container: Obj
    sandbox: Sandbox
    thread: NetworkThread
    ip: str

    async def probe(self, probe: Obj) -> str | None:
        """Runs a probe once, within its timeoutSeconds. Returns why it failed, or None."""
        timeout = probe.get("timeoutSeconds", 1)
        try:
            async with asyncio.timeout(timeout):
                return await self._run_handler(probe, is_hook=False)
        except TimeoutError:
            return f"timed out after {timeout}s"

    async def hook(self, hook: Obj) -> str | None:
        """Runs a lifecycle hook. Returns why it failed, or None."""
        return await self._run_handler(hook, is_hook=True)

    async def _run_handler(self, handler: Obj, *, is_hook: bool) -> str | None:
        try:
            if "exec" in handler:
                command = handler["exec"].get("command", ())
                await self._exec(command if is_hook else self._expanded(command))
            elif "httpGet" in handler:
                code = await self._http(handler["httpGet"])
                if not is_hook and not 200 <= code < 400:  # a hook accepts any status code
                    return f"HTTP probe failed with statuscode: {code}"
            elif "tcpSocket" in handler:
                async with self._connection(*self._address(handler["tcpSocket"]), tls=False):
                    pass
            elif "grpc" in handler:
                address = self._address(handler["grpc"])
                async with self._connection(*address, tls=False) as (reader, writer):
                    return await grpc.check(reader, writer, handler["grpc"].get("service") or "")
            elif "sleep" in handler:
                await asyncio.sleep(handler["sleep"].get("seconds", 0))
        except EOFError:
            return "the connection closed before the answer was complete"
        except ssl.SSLError as error:
            return f"TLS failed ({error.reason or error}): does that port serve HTTPS?"
        except OSError as error:
            return os.strerror(error.errno).lower() if error.errno else str(error) or type(error).__name__
        except (_HandlerError, SandboxError, ValueError, asyncio.LimitOverrunError) as error:
            return str(error) or type(error).__name__
        return None

    def _expanded(self, command: Sequence[str]) -> list[str]:
        """As in Kubernetes, a probe's command can refer only to variables with literal values."""
        literal = {entry["name"]: entry.get("value", "") for entry in self.container.get("env", ())}
        return [expand(word, literal) for word in command]

    async def _exec(self, command: Sequence[str]) -> None:
        session, output = await ExecProcess.start(self.sandbox, command), b""
        try:
            while chunk := await session.read():
                output = (output + chunk[1])[:_MAX_OUTPUT_BYTES]
            code = await session.wait()
        finally:
            session.kill()
            await session.close()
        if code:
            raise _HandlerError(output.decode(errors="replace").strip() or f"the command exited with {code}")

    def _address(self, action: Obj) -> tuple[str, int]:
        port = _resolve_container_port(self.container, action["port"])
        if port is None or not 0 < port < 65536:
            raise _HandlerError(f'the container has no port named "{action["port"]}"')
        return action.get("host") or self.ip, port

    @asynccontextmanager
    async def _connection(
        self, host: str, port: int, *, tls: bool
    ) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        if not re.fullmatch(r"\d+(\.\d+){3}", host):
            raise _HandlerError(f'host "{host}" must be an IPv4 address, or be left out for the pod\'s own')
        connection = await self.thread.socket()
        try:
            await dial(connection, host, port)
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno else error
            raise _HandlerError(f"dial tcp {host}:{port}: connect: {cause}") from None
        reader, writer = await asyncio.open_connection(
            sock=connection, ssl=_unverified_tls() if tls else None, server_hostname=host if tls else None
        )
        try:
            yield reader, writer
        finally:
            writer.transport.abort()

    async def _http(self, action: Obj) -> int:
        """Returns the status code, after following redirects that stay on the same host."""
        host, port = self._address(action)
        scheme, path = action.get("scheme", "HTTP").lower(), action.get("path", "").removeprefix("/")
        url = f"{scheme}://{host}:{port}/{path}"
        for _ in range(_MAX_REDIRECTS):
            code, location = await self._get(url, action.get("httpHeaders", ()))
            url = urljoin(url, location)
            if code not in _REDIRECTS or not location or urlsplit(url).hostname != host:
                return code
        raise _HandlerError(f"stopped after {_MAX_REDIRECTS} redirects")

    async def _get(self, url: str, extra_headers: Sequence[Obj]) -> tuple[int, str]:
        parts = urlsplit(url)
        tls = parts.scheme == "https"
        given = [(header["name"], header.get("value", "")) for header in extra_headers]
        defaults = {"Host": parts.netloc, "User-Agent": "kube-probe/1.34", "Accept": "*/*"}
        overridden = {name.lower() for name, _ in given}
        headers = [*(h for h in defaults.items() if h[0].lower() not in overridden), *given]
        if any(re.search(r"[\r\n]", name + value) for name, value in headers):
            raise _HandlerError("a header contains a line break")
        target = quote(parts.path + (f"?{parts.query}" if parts.query else ""), safe="/?&=%:@+,;$!*'()[]")
        lines = [
            f"GET {target or '/'} HTTP/1.1",
            *(f"{n}: {v}" for n, v in headers if v),
            "Connection: close",
        ]
        address = parts.hostname or "", parts.port or (443 if tls else 80)
        async with self._connection(*address, tls=tls) as (reader, writer):
            writer.write("\r\n".join([*lines, "", ""]).encode())
            code, head = await _read_response(reader)
        location = _LOCATION.search(head)
        return code, location[1].decode(errors="replace") if location else ""


async def dial(connection: socket.socket, ip: str, port: int) -> None:
    """Connect a socket made in another namespace, closing it on failure."""
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, (ip, port))
    except BaseException:
        connection.close()
        raise


def _resolve_container_port(container: Obj, port: int | str) -> int | None:
    if isinstance(port, int):
        return port
    named = (p["containerPort"] for p in container.get("ports", ()) if p.get("name") == port)
    return next(named, int(port) if port.isdecimal() else None)


async def _read_response(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    code, head = 100, b""
    while code in (100, 102, 103):
        first = await reader.readuntil(b"\n")
        if not (status := _STATUS_LINE.match(first)):
            raise _HandlerError(f"malformed HTTP response {first[:60]!r}")
        code, head = int(status[1]), b""
        while (line := await reader.readline()).strip():
            head = (head + line)[:65536]
    # Read some of the body, because closing early would fill the server's log with broken pipes.
    length = _LENGTH.search(head)
    try:
        async with asyncio.timeout(_BODY_GRACE):
            await reader.readexactly(min(int(length[1]), _MAX_BODY_BYTES) if length else _MAX_BODY_BYTES)
    except (EOFError, OSError):
        pass
    return code, head


@cache
def _unverified_tls() -> ssl.SSLContext:
    """Returns a context that does not verify certificates, since upstream's HTTPS probes do not."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
