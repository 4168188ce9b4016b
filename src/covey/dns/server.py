"""The cluster's DNS server, on UDP and TCP."""

import asyncio
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from covey.api.well_known import DNS_IP
from covey.dns.responder import Pending, Responder
from covey.dns.udp_queues import MIN_TURN, UdpQueues
from covey.linux.descriptors import BUDGET, DescriptorBudget
from covey.linux.net.network_thread import NetworkThread
from covey.reconcile.context import Context

_IDLE_SECONDS = 10
_MAX_FORWARDED = _MAX_CONNECTIONS = 512
#: The work for a query, counted in answers from the cache.
_COST_TO_RESOLVE, _COST_TO_FORWARD = 4, MIN_TURN


class DnsServer:
    def __init__(self, context: Context, thread: NetworkThread, forward: bool, ttl: int = 0) -> None:
        self._thread = thread
        self._responder = Responder(context.informers, forward=forward, ttl=ttl)
        self._listening = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._forwarded = DescriptorBudget(_MAX_FORWARDED)
        self._connections = DescriptorBudget(_MAX_CONNECTIONS)
        self._tcp_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def settled(self) -> None:
        """Answers come straight from the informers, so only the start has to be waited for."""
        await self._listening.wait()

    async def run(self) -> None:
        with await self._thread.socket() as tcp:
            tcp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            tcp.bind((DNS_IP, 53))
            server = await asyncio.start_server(self._on_connection, sock=tcp, backlog=1024)
            try:
                await UdpQueues(self._thread, self._responder.rendered, self._answer).run(self._listening.set)
            finally:
                server.close()
                for task in self._tasks:
                    task.cancel()

    def _answer(self, udp: socket.socket, packet: bytes, client: Any) -> int:
        response = self._responder.respond(packet, stream=False)
        if isinstance(response, bytes):
            udp.sendto(response, client)
        elif response and _take(self._forwarded, client[0]):
            self._start_task(_send_later(udp, response, client), self._forwarded, client[0])
            return _COST_TO_FORWARD
        elif response:
            response.close()  # the client will ask again
        return _COST_TO_RESOLVE

    def _on_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = writer.get_extra_info("peername")
        if client and _take(self._connections, client[0]):
            turn = self._tcp_turns.setdefault(client[0], asyncio.Lock())
            self._start_task(self._serve_tcp(reader, writer, turn), self._connections, client[0])
        else:
            writer.close()

    def _start_task(self, work: Coroutine[Any, Any, None], budget: DescriptorBudget, ip: str) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: _give_back(budget, ip))

    async def _serve_tcp(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, turn: asyncio.Lock
    ) -> None:
        try:
            while not writer.is_closing():
                async with asyncio.timeout(_IDLE_SECONDS):
                    await writer.drain()
                    packet = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                async with turn:  # one query in each pass of the loop, however many connections a source has
                    await asyncio.sleep(0)
                    response = self._responder.respond(packet, stream=True)
                if response is None:
                    return
                message = response if isinstance(response, bytes) else await response
                if not writer.is_closing():
                    writer.write(len(message).to_bytes(2) + message)
        except (OSError, EOFError):
            pass
        finally:
            writer.transport.abort()  # closing would keep the descriptor until the client reads


def _take(budget: DescriptorBudget, ip: str) -> bool:
    """Counts a socket against both `budget` and the pod's share of the process's descriptors."""
    if not budget.take(ip):
        return False
    if not BUDGET.take(("pod", ip)):
        budget.give_back(ip)
        return False
    return True


def _give_back(budget: DescriptorBudget, ip: str) -> None:
    budget.give_back(ip)
    BUDGET.give_back(("pod", ip))


async def _send_later(udp: socket.socket, pending: Pending, client: Any) -> None:
    response = await pending
    with suppress(OSError):
        udp.sendto(response, client)
