"""Reads and writes the IPv4 frames of one device, with offloaded checksums and segmentation left undone."""

import mmap
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress

#: Where each header starts in a frame. A virtio header, which describes the offloads, comes first.
ETHERNET, IP = 10, 24

_SOL_PACKET, _RX_RING, _VERSION, _VNET_HDR = 263, 5, 10, 15
_TPACKET_V2 = 1
_ETH_P_IP = 0x0800
_HEADER = struct.Struct("IIIHHII")
_FOR_USER, _FOR_KERNEL = 1, bytes(4)
# A slot holds an unsegmented frame of 64 KiB.
_SLOT_BYTES, _BLOCK_BYTES, _BLOCKS = 68 * 1024, 2**20, 32


class PacketRing:
    """Receives into a ring, since `rmem_max` often caps a socket's buffer at three large frames."""

    def __init__(self, device: str) -> None:
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self._socket.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V2)
        self._socket.setsockopt(_SOL_PACKET, _VNET_HDR, 1)
        self._slots = [
            block * _BLOCK_BYTES + slot * _SLOT_BYTES
            for block in range(_BLOCKS)
            for slot in range(_BLOCK_BYTES // _SLOT_BYTES)
        ]
        request = struct.pack("4I", _BLOCK_BYTES, _BLOCKS, _SLOT_BYTES, len(self._slots))
        self._socket.setsockopt(_SOL_PACKET, _RX_RING, request)
        self._ring = mmap.mmap(self._socket.fileno(), _BLOCK_BYTES * _BLOCKS)
        self.capacity = len(self._slots)
        self._next = 0
        self._socket.bind((device, _ETH_P_IP))

    def fileno(self) -> int:
        return self._socket.fileno()

    def read(self, most: int) -> Iterator[tuple[bytes, float]]:
        """Yields the frames that wait, each with the monotonic time at which the kernel received it."""
        for _ in range(most):
            at = self._slots[self._next]
            if not _HEADER.unpack_from(self._ring, at)[0] & _FOR_USER:
                return
            _, _, length, start, _, seconds, nanoseconds = _HEADER.unpack_from(self._ring, at)
            frame = self._ring[at + start - ETHERNET : at + start + length]
            self._ring[at : at + 4] = _FOR_KERNEL
            self._next = (self._next + 1) % len(self._slots)
            age = time.time() - seconds - nanoseconds / 1e9
            yield frame, time.monotonic() - (age if 0 < age < 1 else 0)  # unless the wall clock has jumped

    def send(self, frame: bytes, to_mac: bytes) -> None:
        parts = frame[:ETHERNET], to_mac, memoryview(frame)[ETHERNET + len(to_mac) :]
        with suppress(OSError):  # a frame that the kernel refuses or has no room for is lost, as on a wire
            self._socket.sendmsg(parts, (), socket.MSG_DONTWAIT)
