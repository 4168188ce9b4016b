"""The cluster's DNS server, on UDP and TCP."""

import asyncio
import logging
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from covey.api.well_known import DNS_IP
from covey.dns.responder import Pending, Responder
from covey.linux.net.network_thread import NetworkThread
from covey.reconcile.context import Context

log = logging.getLogger(__name__)

_QUERIES_PER_TURN = 256  # then the rest of the event loop gets a turn
_MAX_QUERY = 4096
_MAX_FORWARDED = 256
_MAX_CONNECTIONS = 256
_IDLE_SECONDS = 10
_RECEIVE_BUFFER = 1 << 20


class DnsServer:
    def __init__(self, context: Context, thread: NetworkThread, forward: bool) -> None:
        self._thread = thread
        self._responder = Responder(context.informers, forward=forward)
        self._listening = asyncio.Event()
        self._forwarded: set[asyncio.Task[None]] = set()
        self._connections: set[asyncio.Task[None]] = set()

    async def settled(self) -> None:
        """Answers come straight from the informers, so only the start has to be waited for."""
        await self._listening.wait()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with await self._bind(socket.SOCK_DGRAM) as udp, await self._bind(socket.SOCK_STREAM) as tcp:
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
            server = await asyncio.start_server(self._on_connection, sock=tcp, backlog=1024)
            loop.add_reader(udp.fileno(), self._serve_udp, udp)
            self._listening.set()
            try:
                await asyncio.Future()
            finally:
                loop.remove_reader(udp.fileno())
                server.close()
                for task in (*self._forwarded, *self._connections):
                    task.cancel()

    async def _bind(self, kind: socket.SocketKind) -> socket.socket:
        bound = await self._thread.socket(socket.AF_INET, kind)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        bound.setblocking(False)
        bound.bind((DNS_IP, 53))
        return bound

    def _serve_udp(self, udp: socket.socket) -> None:
        """The hot path: a query seen before costs two system calls and one dictionary lookup."""
        receive, send, rendered = udp.recvfrom, udp.sendto, self._responder.rendered.get
        for _ in range(_QUERIES_PER_TURN):
            try:
                packet, client = receive(_MAX_QUERY)
                if response := rendered(packet[2:]):
                    send(packet[:2] + response, client)
                else:
                    self._answer(udp, packet, client)
            except BlockingIOError:
                return
            except OSError as error:  # the client has gone away
                log.debug("answering a query: %s", error)

    def _answer(self, udp: socket.socket, packet: bytes, client: Any) -> None:
        response = self._responder.respond(packet, stream=False)
        if isinstance(response, bytes):
            udp.sendto(response, client)
        elif response and len(self._forwarded) < _MAX_FORWARDED:
            _start_task(self._forwarded, _send_later(udp, response, client))
        elif response:
            response.close()  # the client will ask again

    def _on_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) < _MAX_CONNECTIONS:
            _start_task(self._connections, self._serve_tcp(reader, writer))
        else:
            writer.close()

    async def _serve_tcp(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while not writer.is_closing():
                async with asyncio.timeout(_IDLE_SECONDS):
                    await writer.drain()
                    packet = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                response = self._responder.respond(packet, stream=True)
                if response is None:
                    return
                message = response if isinstance(response, bytes) else await response
                if not writer.is_closing():
                    writer.write(len(message).to_bytes(2) + message)
                await asyncio.sleep(0)  # a client that pipelines must not hold the loop
        except (OSError, EOFError):
            writer.transport.abort()
        finally:
            writer.close()


def _start_task(tasks: set[asyncio.Task[None]], work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)


async def _send_later(udp: socket.socket, pending: Pending, client: Any) -> None:
    response = await pending
    with suppress(OSError):
        udp.sendto(response, client)
