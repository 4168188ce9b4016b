"""A spare veth pair into which the router sends every packet that has a mark."""

import socket
from contextlib import closing, suppress
from pathlib import Path

from covey.linux.net.netlink import LOCAL_TABLE, Netlink

_TABLE = 100
_GATEWAY = "169.254.1.2"
_NEAR_MAC, _FAR_MAC = b"\xee" * 6, b"\xea" * 6
_MOST_SEGMENTS = 65535


class Detour:
    """Call its methods on the router's thread.

    Frames are addressed to the near end's own MAC. The far end's IP stack therefore ignores them, and the
    near end accepts one that is sent back unchanged.
    """

    def __init__(self, near_end: str, far_end: str) -> None:
        self._near_end = near_end
        self._far_end = far_end
        self._segmented = False

    def create(self) -> None:
        """It is safe to repeat."""
        with closing(Netlink()) as netlink:
            with suppress(FileExistsError), open("/proc/thread-self/ns/net", "rb") as here:
                netlink.add_veth(self._near_end, _NEAR_MAC, self._far_end, _FAR_MAC, here.fileno())
            near, far = map(socket.if_nametoindex, (self._near_end, self._far_end))
            netlink.set_up(near)
            netlink.set_up(far)
            # Packets to and from the router's own addresses must take the detour too.
            Path("/proc/sys/net/ipv4/ip_early_demux").write_text("0")
            Path(f"/proc/sys/net/ipv4/conf/{self._near_end}/accept_local").write_text("1")
            with suppress(FileExistsError):
                netlink.add_rule(2, LOCAL_TABLE)
            with suppress(FileNotFoundError):
                netlink.delete_rule(0, LOCAL_TABLE)
            with suppress(FileExistsError):
                netlink.add_rule(1, _TABLE, only_marked=True)
            netlink.add_neighbour(near, _GATEWAY, _NEAR_MAC)
            netlink.add_route("0.0.0.0/0", near, via=_GATEWAY, table=_TABLE)

    def set_segmented(self, segmented: bool) -> None:
        """Whether TCP's frames of up to 64 KiB are first cut into the packets that a wire would carry."""
        if segmented != self._segmented:
            with closing(Netlink()) as netlink:
                netlink.set_most_segments(
                    socket.if_nametoindex(self._near_end), 1 if segmented else _MOST_SEGMENTS
                )
            self._segmented = segmented
