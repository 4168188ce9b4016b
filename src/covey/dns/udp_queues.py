"""Reads UDP queries fairly: a busy source gets a socket, and so a queue in the kernel, of its own.

A flood then overflows only the flooder's queue, and each queue has a short turn on the event loop.
A queue that overflows rests between turns: a loop that never sleeps is scheduled late on a busy machine.
"""

import asyncio
import logging
import socket
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any

from covey.api.well_known import DNS_IP
from covey.linux.net.network_thread import NetworkThread

log = logging.getLogger(__name__)

#: The length of a turn, counted in answers from the cache.
MIN_TURN, _MAX_TURN = 16, 1024
_SECONDS_TO_EARN_AN_ANSWER = 40e-6
_MAX_QUERY = 4096
_MAX_OWN_QUEUES = 32
_IDLE_SECONDS = 10
_RECEIVE_BUFFER = 1 << 20
_REST_SECONDS = 0.005
_SO_MEMINFO = 55
#: Its ninth field counts the datagrams that a socket has dropped.
_MEMINFO_DROPS = struct.Struct("32xI")

#: Answers a query that is not in the cache, and returns how much of the turn that took.
Answer = Callable[[socket.socket, bytes, Any], int]


@dataclass(slots=True)
class _Queue:
    socket: socket.socket
    last_turn: float
    #: The time that all turns had taken by the end of this queue's last one.
    time_in_turns: float
    drops: int = 0
    rest: asyncio.TimerHandle | None = None


class UdpQueues:
    def __init__(self, thread: NetworkThread, rendered: Mapping[bytes, bytes], answer: Answer) -> None:
        self._thread, self._rendered, self._answer = thread, rendered, answer
        self._own: dict[str, _Queue] = {}
        self._busy_source = ""
        self._found_busy_source = asyncio.Event()
        self._time_in_turns = 0.0

    async def run(self, on_listening: Callable[[], None]) -> None:
        self._shared = await self._open(None)
        try:
            on_listening()
            while await self._found_busy_source.wait():
                await self._separate(self._busy_source)
                self._found_busy_source.clear()
        finally:
            for queue in (self._shared, *self._own.values()):
                _close(queue)

    async def _separate(self, source: str) -> None:
        for idle in [ip for ip, queue in self._own.items() if monotonic() - queue.last_turn > _IDLE_SECONDS]:
            _close(self._own.pop(idle))
        if source not in self._own and len(self._own) < _MAX_OWN_QUEUES:
            try:
                self._own[source] = await self._open(source)
            except OSError as error:
                log.debug("opening a queue for %s: %s", source, error)

    async def _open(self, source: str | None) -> _Queue:
        udp = await self._thread.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
            udp.bind((DNS_IP, 53))
            if source:
                udp.connect((source, 0))  # Linux then prefers this socket for every port of the source
        except OSError:
            udp.close()
            raise
        queue = _Queue(udp, monotonic(), self._time_in_turns)
        self._listen(queue)
        return queue

    def _listen(self, queue: _Queue) -> None:
        asyncio.get_running_loop().add_reader(queue.socket.fileno(), self._take_turn, queue)

    def _rest_if_overflowing(self, queue: _Queue) -> None:
        """A client that waits for its answers never overflows, however fast it asks."""
        meminfo = queue.socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO_DROPS.size)
        before, (queue.drops,) = queue.drops, _MEMINFO_DROPS.unpack(meminfo)
        if queue.drops != before:
            loop = asyncio.get_running_loop()
            loop.remove_reader(queue.socket.fileno())
            queue.rest = loop.call_later(_REST_SECONDS, self._listen, queue)
            queue.last_turn += _REST_SECONDS  # resting earns no longer turn

    def _take_turn(self, queue: _Queue) -> None:
        """The hot path: a query seen before costs two system calls and one dictionary lookup.

        A turn grows with the time that the loop spent on other work, so that a busy API loses no queries.
        """
        start, shared = monotonic(), self._shared.socket
        elsewhere = start - queue.last_turn - (self._time_in_turns - queue.time_in_turns)
        turn = min(max(MIN_TURN, elsewhere // _SECONDS_TO_EARN_AN_ANSWER), _MAX_TURN)
        receive, send, rendered = queue.socket.recvfrom, shared.sendto, self._rendered.get
        used, client = 0, None
        while used < turn:
            used += 1
            try:
                packet, client = receive(_MAX_QUERY)
                if response := rendered(packet[2:]):
                    send(packet[:2] + response, client)
                else:
                    used += self._answer(shared, packet, client)
            except BlockingIOError:
                break
            except OSError as error:  # the client has gone away
                log.debug("answering a query: %s", error)
        # The sender of a long turn's last query is most likely the one that sends the most.
        if queue is self._shared and client and used >= min(turn, 2 * MIN_TURN):
            self._busy_source = client[0]
            self._found_busy_source.set()
        queue.last_turn = monotonic()
        queue.time_in_turns = self._time_in_turns = self._time_in_turns + queue.last_turn - start
        if queue is not self._shared and used >= turn:
            self._rest_if_overflowing(queue)


def _close(queue: _Queue) -> None:
    if queue.rest:
        queue.rest.cancel()
    asyncio.get_running_loop().remove_reader(queue.socket.fileno())
    queue.socket.close()
