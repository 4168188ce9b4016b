"""Lets a network namespace receive what is sent to addresses that it has no route for."""

from contextlib import closing

from covey.linux.net.netlink import Netlink


def receive_any_address() -> None:
    """`ip route add local default dev lo table main`, in the calling thread's namespace."""
    with closing(Netlink()) as netlink:
        netlink.add_local_default()
