"""Carries UDP between a listener's clients and their destinations, for node ports and egress."""

import asyncio
import logging
import socket
import struct
from collections.abc import Awaitable, Callable, Hashable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from time import monotonic

from covey.linux.descriptors import BUDGET

log = logging.getLogger(__name__)

Address = tuple[str, int]
#: Given a client and where it sent to, opens a socket connected upstream, and one connected to the client
#: unless the listener can reply. It puts them on the stack, which closes them.
Dial = Callable[[Address, Address, ExitStack], Awaitable[tuple[socket.socket, socket.socket | None]]]

DATAGRAMS = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
_MAX_DATAGRAM = 65535
_DATAGRAMS_PER_TURN = 16
_MAX_WAITING = 32
_MAX_FLOWS_PER_ADDRESS = 256
_IDLE_SECONDS = 120  # conntrack's timeout for a UDP stream
_RECEIVE_BUFFER = 1 << 20
_ORIGINAL_DESTINATION = 20  # IP_RECVORIGDSTADDR


def prepare(listener: socket.socket) -> None:
    """Call this before any datagram can arrive."""
    listener.setsockopt(socket.SOL_IP, _ORIGINAL_DESTINATION, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
    listener.setblocking(False)


def unpack_address(sockaddr: bytes) -> Address:
    port, packed = struct.unpack_from("!2xH4s", sockaddr)
    return socket.inet_ntoa(packed), port


@dataclass(slots=True)
class _Flow:
    client: Address
    destination: Address
    last_used: float
    upstream: socket.socket | None = None
    waiting: list[bytes] = field(default_factory=list)  # until `upstream` is open
    resources: ExitStack = field(default_factory=ExitStack)


class UdpRelay:
    """A client address at its limit loses its own least recently used flow."""

    def __init__(self, listener: socket.socket, dial: Dial, source: Hashable = None) -> None:
        """Descriptors count against `source`, or else the pod that sends."""
        self._listener, self._dial, self._source = listener, dial, source
        self._flows: dict[str, dict[tuple[Address, Address], _Flow]] = {}  # by address, oldest first
        self._opening: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Cancelling closes the listener and the flows."""
        with self._listener, ExitStack() as resources:
            _add_reader(resources, self._listener, self._on_listener)
            try:
                while True:
                    await asyncio.sleep(_IDLE_SECONDS / 4)
                    self._close_unused_since(monotonic() - _IDLE_SECONDS)
            finally:
                for task in self._opening:
                    task.cancel()
                self._close_unused_since(float("inf"))

    def _on_listener(self) -> None:
        with suppress(OSError):
            for _ in range(_DATAGRAMS_PER_TURN):
                data, ancillary, _, client = self._listener.recvmsg(_MAX_DATAGRAM, socket.CMSG_SPACE(16))
                destination = unpack_address(ancillary[0][2])
                known = self._flows.get(client[0], {}).get((client, destination))
                if flow := known or self._add(client, destination):
                    self._send_upstream(flow, data)

    def _add(self, client: Address, destination: Address) -> _Flow | None:
        source, flows = self._source or ("pod", client[0]), self._flows.get(client[0], {})
        while len(flows) >= _MAX_FLOWS_PER_ADDRESS or not BUDGET.take(source, 2):
            oldest = next(iter(flows.values()), None)
            if oldest is None or oldest.upstream is None:
                return None
            self._close(oldest)
        flow = _Flow(client, destination, monotonic())
        self._flows.setdefault(client[0], {})[client, destination] = flow
        flow.resources.callback(BUDGET.give_back, source, 2)
        task = asyncio.create_task(self._open(flow))
        self._opening.add(task)
        task.add_done_callback(self._opening.discard)
        return flow

    async def _open(self, flow: _Flow) -> None:
        try:
            with ExitStack() as opened:
                upstream, downstream = await self._dial(flow.client, flow.destination, opened)
                flow.resources.push(opened.pop_all())
        except OSError as error:
            log.debug("relaying a datagram: %s", error)
            self._close(flow)
            return

        def reply(data: bytes) -> None:
            self._touch(flow)
            (downstream or self._listener).sendto(data, flow.client)

        flow.upstream = upstream
        _add_reader(flow.resources, upstream, lambda: _drain(upstream, reply))
        if downstream:
            _add_reader(
                flow.resources, downstream, lambda: _drain(downstream, lambda d: self._send_upstream(flow, d))
            )
        while flow.waiting:
            self._send_upstream(flow, flow.waiting.pop(0))

    def _send_upstream(self, flow: _Flow, data: bytes) -> None:
        if flow.upstream:
            self._touch(flow)
            with suppress(OSError):
                try:
                    flow.upstream.send(data)
                except ConnectionRefusedError:  # that was an earlier datagram
                    flow.upstream.send(data)
        elif len(flow.waiting) < _MAX_WAITING:
            flow.waiting.append(data)

    def _touch(self, flow: _Flow) -> None:
        flows, key = self._flows[flow.client[0]], (flow.client, flow.destination)
        flows[key] = flows.pop(key)
        flow.last_used = monotonic()

    def _close_unused_since(self, time: float) -> None:
        for flow in [f for flows in self._flows.values() for f in flows.values() if f.last_used < time]:
            self._close(flow)

    def _close(self, flow: _Flow) -> None:
        flows = self._flows[flow.client[0]]
        del flows[flow.client, flow.destination]
        if not flows:
            del self._flows[flow.client[0]]
        flow.resources.close()


def _add_reader(resources: ExitStack, udp: socket.socket, callback: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    loop.add_reader(udp.fileno(), callback)
    resources.callback(loop.remove_reader, udp.fileno())


def _drain(udp: socket.socket, deliver: Callable[[bytes], None]) -> None:
    with suppress(OSError):
        for _ in range(_DATAGRAMS_PER_TURN):
            deliver(udp.recv(_MAX_DATAGRAM))
