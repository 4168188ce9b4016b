"""Netfilter's netlink framing, shared by nftables and connection tracking."""

import os
import socket
import struct
from collections.abc import Iterator

REQUEST, CREATE, NESTED = 0x1, 0x400, 0x8000
_NETFILTER = 12
_DUMP = 0x300
_ERROR, _DONE = 2, 3
_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_SOL_NETLINK, _SHORT_ERRORS = 270, 10


def open_socket() -> socket.socket:
    """Opens a netfilter socket in the network namespace of the calling thread."""
    sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETFILTER)
    sock.setsockopt(_SOL_NETLINK, _SHORT_ERRORS, 1)
    return sock


def attribute(kind: int, payload: bytes) -> bytes:
    return _ATTRIBUTE.pack(4 + len(payload), kind) + payload + b"\0" * (-len(payload) % 4)


def attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, at)
        yield kind & 0x3FFF, data[at + 4 : at + length]
        at += length + 3 & ~3


def message(kind: int, flags: int, body: bytes = b"", subsystem: int = 0) -> bytes:
    header = _HEADER.pack(_HEADER.size + 4 + len(body), kind, REQUEST | flags, 0, 0)
    return header + struct.pack("!BBH", socket.AF_INET, 0, subsystem) + body


def send(sock: socket.socket, messages: bytes) -> None:
    """Sends requests and raises the first error. The kernel has queued every error when `send` returns."""
    sock.send(messages)
    failures = []
    while True:
        try:
            failures += [
                _failure(body)
                for kind, body in _split(sock.recv(65536, socket.MSG_DONTWAIT))
                if kind == _ERROR
            ]
        except BlockingIOError:
            break
        except OSError as overflow:  # more failures than the socket holds
            failures.append(overflow)
    for failure in filter(None, failures):
        raise failure


def dump(sock: socket.socket, kind: int, body: bytes = b"") -> list[bytes]:
    """Returns the attributes of each object that the kernel lists."""
    sock.send(message(kind, _DUMP, body))
    found: list[bytes] = []
    while True:
        for reply, payload in _split(sock.recv(65536)):
            if reply in (_ERROR, _DONE):
                if failure := _failure(payload):
                    raise failure
                return found
            found.append(payload[4:])


def _split(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        length, kind, *_ = _HEADER.unpack_from(data, at)
        yield kind, data[at + _HEADER.size : at + length]
        at += length + 3 & ~3


def _failure(body: bytes) -> OSError | None:
    code = -struct.unpack_from("=i", body)[0]
    return OSError(code, os.strerror(code)) if code else None
