"""TCP from pods to the world. The router has no link to the host, so connections end at a socket in the
router's namespace, and are dialled again from the host's."""

import asyncio
import logging
import socket
import struct
from ipaddress import IPv4Address, IPv4Network

from covey.api.names import POD_CIDR, ROUTER_IP, SERVICE_CIDR
from covey.linux.network_thread import NetworkThread
from covey.linux.nftables import run_nft
from covey.proxy import relay

log = logging.getLogger(__name__)

#: The cluster's own addresses; the host's loopback, under both its names; link-local, where clouds keep
#: their credentials; multicast, reserved and broadcast.
CLOSED = (POD_CIDR, SERVICE_CIDR, "127.0.0.0/8", "0.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")
_CLOSED_NETWORKS = tuple(map(IPv4Network, CLOSED))
_ORIGINAL_DESTINATION = 80
_TABLE = "covey_egress"


def is_outside(ip: str) -> bool:
    return not any(IPv4Address(ip) in network for network in _CLOSED_NETWORKS)


def _rules(port: int) -> str:
    return f"""table ip {_TABLE} {{
  chain catch {{
    type nat hook prerouting priority -95;
    ip daddr != {{ {", ".join(CLOSED)} }} meta l4proto tcp dnat ip to {ROUTER_IP}:{port}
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
            listener.bind((ROUTER_IP, 0))
            listener.listen()
            await run_nft(self._thread, _rules(listener.getsockname()[1]))
            self._open.set()
            await relay.serve(listener, _dial)


async def _dial(client: asyncio.StreamWriter) -> relay.Connection:
    original = client.get_extra_info("socket").getsockopt(socket.SOL_IP, _ORIGINAL_DESTINATION, 16)
    port, packed = struct.unpack_from("!2xH4s", original)
    if not is_outside(ip := socket.inet_ntoa(packed)):
        raise PermissionError(f"{ip} is closed to pods")
    return await relay.connect(socket.socket(), (ip, port))
