"""Runs the exec, httpGet, tcpSocket, grpc and sleep handlers of probes and lifecycle hooks."""

import asyncio
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from covey.api.objects import Obj
from covey.kubelet.container.environment import expand
from covey.kubelet.probes import grpc, http_get
from covey.kubelet.probes.errors import ProbeError
from covey.kubelet.probes.response import HandlerError
from covey.kubelet.server.exec import ExecProcess
from covey.linux.net.network_thread import NetworkThread
from covey.linux.sandbox.sandbox import NotRunnableError, Sandbox, SandboxError

_MAX_OUTPUT_BYTES = 1024


@dataclass(frozen=True, slots=True)
class HandlerRunner:
    """Combines upstream's prober and HandlerRunner. Requests come from the node's side of the pod's link."""

    container: Obj
    sandbox: Sandbox
    thread: NetworkThread
    ip: str

    async def probe(self, probe: Obj) -> str | None:
        """Runs a probe once, within its timeout. Returns why it failed or None, or raises ProbeError."""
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
                await self._http(handler["httpGet"], is_hook=is_hook)
            elif "tcpSocket" in handler:
                async with self._connection(*self._address(handler["tcpSocket"])):
                    pass
            elif "grpc" in handler:
                address = self._address(handler["grpc"])
                async with self._connection(*address) as (reader, writer):
                    return await grpc.check(reader, writer, handler["grpc"].get("service") or "")
            elif "sleep" in handler:
                await asyncio.sleep(handler["sleep"].get("seconds", 0))
        except (NotRunnableError, ProbeError) as error:
            if is_hook:
                return str(error)
            raise ProbeError(str(error)) from None
        except EOFError:
            return "the connection closed before the answer was complete"
        except ssl.SSLError as error:
            return f"TLS failed ({error.reason or error}): does that port serve HTTPS?"
        except OSError as error:
            return os.strerror(error.errno).lower() if error.errno else str(error) or type(error).__name__
        except (HandlerError, SandboxError, ValueError, asyncio.LimitOverrunError) as error:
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
            raise HandlerError(output.decode(errors="replace").strip() or f"the command exited with {code}")

    def _address(self, action: Obj) -> tuple[str, int]:
        port = _resolve_container_port(self.container, action["port"])
        if port is None or not 0 < port < 65536:
            raise ProbeError(f'the container has no port named "{action["port"]}"')
        return action.get("host") or self.ip, port

    @asynccontextmanager
    async def _connection(
        self, host: str, port: int, tls: ssl.SSLContext | None = None
    ) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        if not re.fullmatch(r"\d+(\.\d+){3}", host):
            raise HandlerError(f'host "{host}" must be an IPv4 address, or be left out for the pod\'s own')
        connection = await self.thread.socket()
        try:
            await dial(connection, host, port)
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno else error
            raise HandlerError(f"dial tcp {host}:{port}: connect: {cause}") from None
        reader, writer = await asyncio.open_connection(
            sock=connection, ssl=tls, server_hostname=host if tls else None
        )
        try:
            yield reader, writer
        finally:
            writer.transport.abort()

    async def _http(self, action: Obj, *, is_hook: bool) -> None:
        if is_hook:
            await http_get.hook(self._connection, *self._address(action), action)
        elif (
            not 200 <= (code := await http_get.probe(self._connection, *self._address(action), action)) < 400
        ):
            raise HandlerError(f"HTTP probe failed with statuscode: {code}")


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
