"""A spare veth pair into which the router sends every packet that has a mark."""

import socket
from collections.abc import Set
from contextlib import closing, suppress
from ipaddress import IPv4Address
from itertools import count
from pathlib import Path

from covey.linux.net.netlink import LOCAL_TABLE, Netlink

MARK = 0x10000
#: The near end accepts a frame that is sent back to this address.
NEAR_MAC = b"\xee" * 6
_FAR_MAC = b"\xea" * 6
_SKIP_PRIORITY, _SOURCE_PRIORITY, _LOCAL_PRIORITY = 1, 2, 3
_FIRST_TABLE = 1000
#: Gateways are only keys of the near end's neighbour table. No packet bears their addresses.
_GATEWAYS = IPv4Address("198.18.0.0")
_GSO_MAX_SEGMENTS = 65535


class Detour:
    """Call its methods on the router's thread.

    A Service's reply bears the Service's address by the time that it leaves the router. So each source has a
    route of its own, to a MAC that ends in the source's address. Rewriting the frame would be simpler, but
    newer kernels do not allow that in a user namespace.
    """

    def __init__(self, near_end: str, far_end: str) -> None:
        self._near_end = near_end
        self._far_end = far_end
        self._segmented = False
        self._tables: dict[str, int] = {}

    def create(self) -> None:
        """It is safe to repeat."""
        with closing(Netlink()) as netlink:
            with suppress(FileExistsError), open("/proc/thread-self/ns/net", "rb") as here:
                netlink.add_veth(self._near_end, NEAR_MAC, self._far_end, _FAR_MAC, here.fileno())
            near, far = map(socket.if_nametoindex, (self._near_end, self._far_end))
            netlink.set_up(near)
            netlink.set_up(far)
            # Packets to and from the router's own addresses must take the detour too.
            Path("/proc/sys/net/ipv4/ip_early_demux").write_text("0")
            Path(f"/proc/sys/net/ipv4/conf/{self._near_end}/accept_local").write_text("1")
            with suppress(FileExistsError):
                netlink.add_rule(_LOCAL_PRIORITY, LOCAL_TABLE)
            with suppress(FileNotFoundError):
                netlink.delete_rule(0, LOCAL_TABLE)
            with suppress(FileExistsError):
                netlink.add_jump_unless_marked(_SKIP_PRIORITY, MARK, _LOCAL_PRIORITY)

    def add_sources(self, sources: Set[str]) -> None:
        """Only marked packets from these addresses take the detour."""
        near, taken = socket.if_nametoindex(self._near_end), set(self._tables.values())
        free = (table for table in count(_FIRST_TABLE) if table not in taken)
        with closing(Netlink()) as netlink:
            for source, table in zip(sources - self._tables.keys(), free, strict=False):
                gateway = str(_GATEWAYS + table)
                netlink.add_neighbour(near, gateway, b"\x02\x00" + socket.inet_aton(source))
                netlink.add_route("0.0.0.0/0", near, via=gateway, table=table)
                netlink.add_rule(_SOURCE_PRIORITY, table, source)
                self._tables[source] = table

    def keep_sources(self, sources: Set[str]) -> None:
        with closing(Netlink()) as netlink:
            for source in self._tables.keys() - sources:
                netlink.delete_rule(_SOURCE_PRIORITY, self._tables.pop(source), source)

    def set_segmented(self, segmented: bool) -> None:
        """Whether TCP's frames of up to 64 KiB are first cut into the packets that a wire would carry."""
        if segmented != self._segmented:
            with closing(Netlink()) as netlink:
                netlink.set_gso_max_segments(
                    socket.if_nametoindex(self._near_end), 1 if segmented else _GSO_MAX_SEGMENTS
                )
            self._segmented = segmented
