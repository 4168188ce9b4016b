"""Relays TCP from pods to addresses outside the cluster.

The router has no link to the host, so a connection ends at a socket in the router's namespace, and is
dialled again from the host's.
"""

import asyncio
import logging
import socket
import struct
from ipaddress import IPv4Address, IPv4Network

from covey.api.well_known import POD_CIDR, ROUTER_IP, SERVICE_CIDR
from covey.linux.net.netlink import receive_any_address
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nftables import NftError, run_nft
from covey.proxy import tcp_relay

log = logging.getLogger(__name__)

#: Never relayed: the cluster's own addresses, the host's loopback (which 0.0.0.0 reaches too), link-local
#: addresses (where clouds serve credentials), and multicast, reserved and broadcast addresses.
_BLOCKED = (POD_CIDR, SERVICE_CIDR, "127.0.0.0/8", "0.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")
_BLOCKED_NETWORKS = tuple(map(IPv4Network, _BLOCKED))
_TO_OUTSIDE = f"ip daddr != {{ {', '.join(_BLOCKED)} }} meta l4proto tcp"
_ORIGINAL_DESTINATION = 80


def is_outside(ip: str) -> bool:
    return not any(IPv4Address(ip) in network for network in _BLOCKED_NETWORKS)


def _nft_script(port: int, *, tproxy: bool) -> str:
    """tproxy acts after the proxy has translated, so a Service can have endpoints outside the cluster."""
    listener = f"{ROUTER_IP}:{port}"
    return f"""table ip covey_egress {{
  chain translate {{
    type nat hook prerouting priority -95;
    {"" if tproxy else f"{_TO_OUTSIDE} dnat ip to {listener}"}
  }}
  chain guard {{
    type filter hook prerouting priority -80;
    ip daddr {{ {POD_CIDR}, {SERVICE_CIDR}, {ROUTER_IP} }} accept
    {f"{_TO_OUTSIDE} tproxy to {listener} accept" if tproxy else ""}
    iif != lo reject with icmp type admin-prohibited
  }}
}}
"""


class Egress:
    def __init__(self, thread: NetworkThread) -> None:
        self._thread = thread
        self._listening = asyncio.Event()

    async def settled(self) -> None:
        await self._listening.wait()

    async def run(self) -> None:
        with await self._thread.socket() as listener:
            listener.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
            listener.bind((ROUTER_IP, 0))
            listener.listen()
            try:
                await self._redirect_connections(listener.getsockname()[1])
            except NftError as error:
                log.error("pods cannot connect to the outside: %s", error)
            self._listening.set()
            await tcp_relay.serve(listener, _dial)

    async def _redirect_connections(self, port: int) -> None:
        try:
            await run_nft(self._thread, _nft_script(port, tproxy=True))
        except NftError as error:
            log.warning("without nft_tproxy, Services cannot have endpoints outside the cluster: %s", error)
            await run_nft(self._thread, _nft_script(port, tproxy=False))
        else:
            await self._thread.call(receive_any_address)


async def _dial(client: asyncio.StreamWriter) -> tcp_relay.Connection:
    ip, port = client.get_extra_info("sockname")
    if ip == ROUTER_IP:
        original = client.get_extra_info("socket").getsockopt(socket.SOL_IP, _ORIGINAL_DESTINATION, 16)
        port, packed = struct.unpack_from("!2xH4s", original)
        ip = socket.inet_ntoa(packed)
    if not is_outside(ip):
        raise PermissionError(f"{ip} is closed to pods")
    return await tcp_relay.connect(socket.socket(), (ip, port))
