"""The process that holds the packets of links. Run as `python -m covey.faults.link.relay DEVICE`.

Its standard input is a socket, on which it reads a line of JSON at a time and answers each with an empty
line: `{"links": [[ID, SHAPE, [[SOURCES, DESTINATIONS], ...]], ...]}`, or `{"discard": [SOURCE, ...]}`.
When that socket closes, it passes on what it holds and exits.
"""

import heapq
import json
import select
import socket
import sys
import time
from collections.abc import Callable
from itertools import count
from random import Random
from typing import Any, NamedTuple

from covey.faults.link.shaper import Link, Shape, Shaper
from covey.linux.net.detour import NEAR_MAC
from covey.linux.net.packet_ring import ETHERNET, IP, PacketRing

_MAX_HELD_BYTES = 256 * 2**20
#: Reading and sending take turns, so that a flood of either does not hold up the other.
_FRAMES_A_TURN = 32


class _Held(NamedTuple):
    due: float
    number: int
    source: bytes
    destination: bytes
    frame: bytes


class Relay:
    def __init__(self, ring: PacketRing, control: socket.socket) -> None:
        self._ring = ring
        self._control = control
        self._unread = b""
        self._shaper = Shaper(Random())
        self._held: list[_Held] = []
        self._held_bytes = 0
        self._numbers = count()

    def run(self) -> None:
        while True:
            # Of the ways to wait, only `select` takes less than a millisecond.
            timeout = max(0, self._held[0].due - time.monotonic()) if self._held else None
            readable, _, _ = select.select([self._ring.fileno(), self._control.fileno()], [], [], timeout)
            self._receive(_FRAMES_A_TURN)
            if self._control.fileno() in readable:
                self._receive(self._ring.capacity)  # a message applies to all that was sent before it
                if not self._read_control():
                    return self._release(lambda _: True, send=True)
            self._send_due()

    def _receive(self, most: int) -> None:
        for frame, received_at in self._ring.read(most):
            source, destination = _source_of(frame), frame[IP + 16 : IP + 20]
            due = self._shaper.arrival(source, destination, len(frame) - IP, received_at)
            if due is not None and self._held_bytes < _MAX_HELD_BYTES:
                heapq.heappush(self._held, _Held(due, next(self._numbers), source, destination, frame))
                self._held_bytes += len(frame)

    def _send_due(self) -> None:
        now = time.monotonic()
        for _ in range(_FRAMES_A_TURN):
            if not self._held or self._held[0].due > now:
                return
            frame = heapq.heappop(self._held).frame
            self._held_bytes -= len(frame)
            self._ring.send(frame, NEAR_MAC)

    def _read_control(self) -> bool:
        received = self._control.recv(1 << 20)
        *lines, self._unread = (self._unread + received).split(b"\n")
        for line in lines:
            self._handle_message(json.loads(line))
            self._control.sendall(b"\n")
        return bool(received)

    def _handle_message(self, message: dict[str, Any]) -> None:
        if "discard" in message:
            sources = _packed(message["discard"])
            return self._release(lambda held: held.source in sources, send=False)
        links = [
            Link(link_id, Shape(*shape), [(_packed(a), _packed(b)) for a, b in directions])
            for link_id, shape, directions in message["links"]
        ]
        healed = self._shaper.configure(links)
        return self._release(lambda held: (held.source, held.destination) in healed, send=True)

    def _release(self, is_chosen: Callable[[_Held], bool], *, send: bool) -> None:
        everything, self._held = sorted(self._held), []  # a sorted list is a heap
        for held in everything:
            if not is_chosen(held):
                self._held.append(held)
                continue
            self._held_bytes -= len(held.frame)
            if send:
                self._ring.send(held.frame, NEAR_MAC)


def _source_of(frame: bytes) -> bytes:
    """The sender's own address, in which the frame's destination MAC ends."""
    return frame[ETHERNET + 2 : ETHERNET + 6]


def _packed(addresses: list[str]) -> set[bytes]:
    return set(map(socket.inet_aton, addresses))


if __name__ == "__main__":
    Relay(PacketRing(sys.argv[1]), socket.socket(fileno=0)).run()
