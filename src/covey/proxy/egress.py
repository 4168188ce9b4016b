"""TCP from pods to the world. The router has no link to the host, so connections end at a socket in the
router's namespace, and are dialled again from the host's."""

import asyncio
import logging
import socket
import struct
from ipaddress import IPv4Address, IPv4Network

from covey.api.names import POD_CIDR, ROUTER_IP, SERVICE_CIDR
from covey.linux.net.any_address import receive_any_address
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nftables import NftError, run_nft
from covey.proxy import relay

log = logging.getLogger(__name__)

#: The cluster's own addresses; the host's loopback, under both its names; link-local, where clouds keep
#: their credentials; multicast, reserved and broadcast.
_CLOSED = (POD_CIDR, SERVICE_CIDR, "127.0.0.0/8", "0.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")
_CLOSED_NETWORKS = tuple(map(IPv4Network, _CLOSED))
_TO_OUTSIDE = f"ip daddr != {{ {', '.join(_CLOSED)} }} meta l4proto tcp"
_ORIGINAL_DESTINATION = 80


def is_outside(ip: str) -> bool:
    return not any(IPv4Address(ip) in network for network in _CLOSED_NETWORKS)


def _rules(port: int, *, tproxy: bool) -> str:
    """tproxy acts after the proxy has translated, so a Service can have endpoints outside the cluster."""
    caught = f"{ROUTER_IP}:{port}"
    return f"""table ip covey_egress {{
  chain translate {{
    type nat hook prerouting priority -95;
    {"" if tproxy else f"{_TO_OUTSIDE} dnat ip to {caught}"}
  }}
  chain guard {{
    type filter hook prerouting priority -80;
    ip daddr {{ {POD_CIDR}, {SERVICE_CIDR}, {ROUTER_IP} }} accept
    {f"{_TO_OUTSIDE} tproxy to {caught} accept" if tproxy else ""}
    iif != lo reject with icmp type admin-prohibited
  }}
}}
"""


class Egress:
    def __init__(self, thread: NetworkThread) -> None:
        self._thread = thread
        self._open = asyncio.Event()

    async def settled(self) -> None:
        await self._open.wait()

    async def run(self) -> None:
        with await self._thread.socket() as listener:
            listener.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
            listener.bind((ROUTER_IP, 0))
            listener.listen()
            try:
                await self._catch_connections(listener.getsockname()[1])
            except NftError as error:
                log.error("pods cannot connect to the outside: %s", error)
            self._open.set()
            await relay.serve(listener, _dial)

    async def _catch_connections(self, port: int) -> None:
        try:
            await run_nft(self._thread, _rules(port, tproxy=True))
        except NftError as error:
            log.warning("without nft_tproxy, Services cannot have endpoints outside the cluster: %s", error)
            await run_nft(self._thread, _rules(port, tproxy=False))
        else:
            await self._thread.call(receive_any_address)


async def _dial(client: asyncio.StreamWriter) -> relay.Connection:
    ip, port = client.get_extra_info("sockname")
    if ip == ROUTER_IP:
        original = client.get_extra_info("socket").getsockopt(socket.SOL_IP, _ORIGINAL_DESTINATION, 16)
        port, packed = struct.unpack_from("!2xH4s", original)
        ip = socket.inet_ntoa(packed)
    if not is_outside(ip):
        raise PermissionError(f"{ip} is closed to pods")
    return await relay.connect(socket.socket(), (ip, port))
