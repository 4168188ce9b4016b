"""Lets a network namespace receive what is sent to addresses that it has no route for."""

import socket
import struct
from contextlib import closing

from covey.linux.netlink import LOOPBACK, Netlink
from covey.linux.nfnetlink import CREATE, attribute

_NEW_ROUTE, _DEVICE = 24, 4
_MAIN_TABLE, _STATIC, _SCOPE_HOST, _LOCAL = 254, 4, 254, 2


class _Routes(Netlink):
    def add_local_default(self) -> None:
        body = struct.pack("8BI", socket.AF_INET, 0, 0, 0, _MAIN_TABLE, _STATIC, _SCOPE_HOST, _LOCAL, 0)
        body += attribute(_DEVICE, struct.pack("I", LOOPBACK))
        self._request("add a local default route", _NEW_ROUTE, CREATE, body)


def receive_any_address() -> None:
    """`ip route add local default dev lo table main`, in the calling thread's namespace."""
    with closing(_Routes()) as routes:
        routes.add_local_default()
