"""Adds links, addresses and routes by rtnetlink. pyroute2 is three times slower, and 160 ms to import."""

import os
import socket
import struct
from contextlib import closing
from ipaddress import IPv4Network

from covey.linux.net.nfnetlink import attribute

_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE, _NEW_NEIGHBOUR = 16, 20, 24, 28
_NEW_RULE, _DELETE_RULE = 32, 33
_REQUEST_WITH_ACK, _REPLACE, _EXCLUSIVE, _CREATE = 0x005, 0x100, 0x200, 0x400
_LINK_ADDRESS, _LINK_NAME, _LINK_INFO, _LINK_NAMESPACE_FD, _LINK_GSO_MAX_SEGS = 1, 3, 18, 28, 40
_INFO_KIND, _INFO_DATA, _VETH_PEER = 1, 2, 1
_ADDRESS_PEER, _ADDRESS_LOCAL = 1, 2
_ROUTE_DESTINATION, _ROUTE_DEVICE, _ROUTE_GATEWAY, _ROUTE_SOURCE = 1, 4, 5, 7
_NEIGHBOUR_IP, _NEIGHBOUR_MAC, _PERMANENT = 1, 2, 0x80
_MAIN_TABLE, _STATIC, _ON_LINK = 254, 4, 4
_SCOPE_UNIVERSE, _SCOPE_LINK, _SCOPE_HOST = 0, 253, 254
_UNICAST, _LOCAL, _BLACKHOLE, _UNREACHABLE = 1, 2, 6, 7
_RULE_SOURCE, _RULE_JUMP, _RULE_PRIORITY, _RULE_MARK, _RULE_MARK_MASK = 2, 4, 6, 10, 16
_TO_TABLE, _JUMP, _INVERT = 1, 2, 2
#: The same attribute in a route and in a rule.
_TABLE = 15
_UP = 1

LOOPBACK = 1
LOCAL_TABLE = 255


def _link(index: int = 0, flags: int = 0) -> bytes:
    return struct.pack("BxHiII", socket.AF_UNSPEC, 0, index, flags, flags)


def _named(name: str, mac: bytes) -> bytes:
    return _link() + attribute(_LINK_NAME, name.encode() + b"\0") + attribute(_LINK_ADDRESS, mac)


def _rule(priority: int, table: int, source: str = "", *, action: int = _TO_TABLE, flags: int = 0) -> bytes:
    body = struct.pack("BxBxxxxBI", socket.AF_INET, 32 if source else 0, action, flags)
    body += _number(_RULE_PRIORITY, priority) + _number(_TABLE, table)
    return body + (attribute(_RULE_SOURCE, socket.inet_aton(source)) if source else b"")


def _number(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("I", value))


class Netlink:
    """Acts on the network namespace of the thread that made it."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)

    def close(self) -> None:
        self._socket.close()

    def add_veth(self, name: str, mac: bytes, peer_name: str, peer_mac: bytes, peer_namespace: int) -> None:
        peer = _named(peer_name, peer_mac) + attribute(_LINK_NAMESPACE_FD, struct.pack("I", peer_namespace))
        info = attribute(_INFO_KIND, b"veth") + attribute(_INFO_DATA, attribute(_VETH_PEER, peer))
        self._request(
            "add a veth pair",
            _NEW_LINK,
            _CREATE | _EXCLUSIVE,
            _named(name, mac) + attribute(_LINK_INFO, info),
        )

    def set_up(self, device: int) -> None:
        self._request("bring a link up", _NEW_LINK, 0, _link(device, _UP))

    def move(self, device: int, name: str, namespace: int) -> None:
        """Moves a link to another namespace, under a new name. It arrives down, with no address."""
        target = attribute(_LINK_NAMESPACE_FD, struct.pack("I", namespace))
        self._request(
            "move a link", _NEW_LINK, 0, _link(device) + attribute(_LINK_NAME, name.encode() + b"\0") + target
        )

    def set_mac(self, device: int, mac: bytes) -> None:
        self._request("change a link's address", _NEW_LINK, 0, _link(device) + attribute(_LINK_ADDRESS, mac))

    def set_gso_max_segments(self, device: int, limit: int) -> None:
        body = _link(device) + _number(_LINK_GSO_MAX_SEGS, limit)
        self._request("limit a link's segmentation offload", _NEW_LINK, 0, body)

    def add_address(self, device: int, ip: str) -> None:
        header = struct.pack("BBBBI", socket.AF_INET, 32, 0, _SCOPE_UNIVERSE, device)
        packed = socket.inet_aton(ip)
        body = header + attribute(_ADDRESS_LOCAL, packed) + attribute(_ADDRESS_PEER, packed)
        self._request(f"add address {ip}", _NEW_ADDRESS, _CREATE | _REPLACE, body)

    def add_neighbour(self, device: int, ip: str, mac: bytes) -> None:
        header = struct.pack("BxxxiHBB", socket.AF_INET, device, _PERMANENT, 0, 0)
        body = header + attribute(_NEIGHBOUR_IP, socket.inet_aton(ip)) + attribute(_NEIGHBOUR_MAC, mac)
        self._request(f"add neighbour {ip}", _NEW_NEIGHBOUR, _CREATE | _REPLACE, body)

    def add_route(
        self, cidr: str, device: int | None, *, via: str = "", source: str = "", table: int = _MAIN_TABLE
    ) -> None:
        """With no device, the destination is unreachable."""
        network = IPv4Network(cidr)
        scope = _SCOPE_LINK if device and not via else _SCOPE_UNIVERSE
        kind, flags = _UNICAST if device else _UNREACHABLE, _ON_LINK if via else 0
        body = struct.pack("8BI", socket.AF_INET, network.prefixlen, 0, 0, 0, _STATIC, scope, kind, flags)
        body += _number(_TABLE, table)
        body += attribute(_ROUTE_DESTINATION, network.network_address.packed)
        if device:
            body += attribute(_ROUTE_DEVICE, struct.pack("I", device))
        for field, ip in ((_ROUTE_GATEWAY, via), (_ROUTE_SOURCE, source)):
            if ip:
                body += attribute(field, socket.inet_aton(ip))
        self._request(f"add a route to {cidr}", _NEW_ROUTE, _CREATE | _REPLACE, body)

    def add_blackhole(self, ip: str) -> None:
        """Replaces the route to `ip` with one that drops packets and sends no ICMP error."""
        body = struct.pack(
            "8BI", socket.AF_INET, 32, 0, 0, _MAIN_TABLE, _STATIC, _SCOPE_UNIVERSE, _BLACKHOLE, 0
        )
        body += attribute(_ROUTE_DESTINATION, socket.inet_aton(ip))
        self._request(f"add a blackhole route to {ip}", _NEW_ROUTE, _CREATE | _REPLACE, body)

    def add_local_default(self) -> None:
        body = struct.pack("8BI", socket.AF_INET, 0, 0, 0, _MAIN_TABLE, _STATIC, _SCOPE_HOST, _LOCAL, 0)
        body += attribute(_ROUTE_DEVICE, struct.pack("I", LOOPBACK))
        self._request("add a local default route", _NEW_ROUTE, _CREATE, body)

    def add_rule(self, priority: int, table: int, source: str = "") -> None:
        self._request("add a routing rule", _NEW_RULE, _CREATE | _EXCLUSIVE, _rule(priority, table, source))

    def add_jump_unless_marked(self, priority: int, mark: int, target_priority: int) -> None:
        body = _rule(priority, 0, action=_JUMP, flags=_INVERT) + _number(_RULE_JUMP, target_priority)
        body += _number(_RULE_MARK, mark) + _number(_RULE_MARK_MASK, mark)
        self._request("add a routing rule", _NEW_RULE, _CREATE | _EXCLUSIVE, body)

    def delete_rule(self, priority: int, table: int, source: str = "") -> None:
        self._request("delete a routing rule", _DELETE_RULE, 0, _rule(priority, table, source))

    def _request(self, what: str, kind: int, flags: int, body: bytes) -> None:
        self._socket.send(struct.pack("IHHII", 16 + len(body), kind, _REQUEST_WITH_ACK | flags, 0, 0) + body)
        (result,) = struct.unpack_from("i", self._socket.recv(4096), 16)
        if result:
            raise OSError(-result, f"cannot {what}: {os.strerror(-result)}")


def receive_any_address() -> None:
    """Makes the calling thread's namespace accept packets for addresses that it has no route to.

    This is `ip route add local default dev lo table main`.
    """
    with closing(Netlink()) as netlink:
        netlink.add_local_default()
