"""Reads and clears conntrack entries over netlink. pyroute2 could too, but takes 160 ms to import."""

import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from covey.linux.net import nfnetlink
from covey.linux.net.nfnetlink import NESTED, attribute, attributes, message

_GET, _DELETE = 1 << 8 | 1, 1 << 8 | 2
_ORIGINAL, _REPLY, _ID, _ZONE = 1, 2, 12, 18
_ADDRESSES, _PORTS = 1, 2
_SOURCE_IP, _DESTINATION_IP = 1, 2
_PROTOCOL, _SOURCE_PORT, _DESTINATION_PORT = 1, 2, 3


class Flow(NamedTuple):
    """A conntrack entry. After DNAT, the original destination is a Service and the reply's source a pod."""

    protocol: int
    client: str
    original_destination: tuple[str, int]
    reply_source: tuple[str, int]


class Conntrack:
    """The conntrack table of the network namespace of the thread that made this object."""

    def __init__(self) -> None:
        self._socket = nfnetlink.open_socket()

    def close(self) -> None:
        self._socket.close()

    def clear_entries(self, ips: Iterable[str], is_stale: Callable[[Flow], bool]) -> None:
        """Deletes the stale entries that involve one of `ips`, so that their next packet is routed afresh."""
        may_involve = re.compile(b"|".join(re.escape(socket.inet_aton(ip)) for ip in ips)).search
        for entry in filter(may_involve, nfnetlink.dump(self._socket, _GET)):
            fields = dict(attributes(entry))
            protocol, client, original_destination = _read_tuple(fields[_ORIGINAL])
            if is_stale(Flow(protocol, client[0], original_destination, _read_tuple(fields[_REPLY])[1])):
                identity = b"".join(attribute(kind, fields[kind]) for kind in (_ID, _ZONE) if kind in fields)
                request = message(_DELETE, 0, attribute(_ORIGINAL | NESTED, fields[_ORIGINAL]) + identity)
                with suppress(FileNotFoundError):
                    nfnetlink.send(self._socket, request)


def _read_tuple(data: bytes) -> tuple[int, tuple[str, int], tuple[str, int]]:
    parts = dict(attributes(data))
    addresses, ports = dict(attributes(parts[_ADDRESSES])), dict(attributes(parts[_PORTS]))
    source, destination = (
        (socket.inet_ntoa(addresses[ip]), int.from_bytes(ports.get(port, b"")))
        for ip, port in ((_SOURCE_IP, _SOURCE_PORT), (_DESTINATION_IP, _DESTINATION_PORT))
    )
    return ports[_PROTOCOL][0], source, destination
