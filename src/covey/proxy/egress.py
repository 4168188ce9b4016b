"""Relays TCP and UDP from pods to addresses outside the cluster.

The router has no link to the host, so a connection ends at a socket in the router's namespace, and is
dialled again from the host's.
"""

import asyncio
import logging
import socket
from contextlib import ExitStack
from ipaddress import IPv4Address, IPv4Network

from covey.api.well_known import POD_CIDR, ROUTER_IP, SERVICE_CIDR
from covey.linux.net.netlink import receive_any_address
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nftables import NftError, run_nft
from covey.proxy import tcp_relay, udp_relay
from covey.proxy.sync_waiters import SyncWaiters
from covey.reconcile.workqueue import backoff

log = logging.getLogger(__name__)

#: Never relayed: the cluster's own addresses, the host's loopback (which 0.0.0.0 reaches too), link-local
#: addresses (where clouds serve credentials), and multicast, reserved and broadcast addresses.
_BLOCKED = (POD_CIDR, SERVICE_CIDR, "127.0.0.0/8", "0.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")
_BLOCKED_NETWORKS = tuple(map(IPv4Network, _BLOCKED))
_TO_OUTSIDE = f"ip daddr != {{ {', '.join(_BLOCKED)} }} meta l4proto"
_ORIGINAL_DESTINATION = 80


def _require_outside(ip: str) -> None:
    if any(IPv4Address(ip) in network for network in _BLOCKED_NETWORKS):
        raise PermissionError(f"{ip} is closed to pods")


def _nft_script(tcp_port: int, udp_port: int, *, tproxy: bool) -> str:
    """tproxy acts after the proxy has translated, so a Service can have endpoints outside the cluster."""
    tcp, udp = f"{ROUTER_IP}:{tcp_port}", f"{ROUTER_IP}:{udp_port}"
    return f"""table ip covey_egress {{
  chain translate {{
    type nat hook prerouting priority -95;
    {"" if tproxy else f"{_TO_OUTSIDE} tcp dnat ip to {tcp}"}
  }}
  chain guard {{
    type filter hook prerouting priority -80;
    ip daddr {{ {POD_CIDR}, {SERVICE_CIDR}, {ROUTER_IP} }} accept
    {f"{_TO_OUTSIDE} tcp tproxy to {tcp} accept" if tproxy else ""}
    {f"{_TO_OUTSIDE} udp tproxy to {udp} accept" if tproxy else ""}
    iif != lo reject with icmp type admin-prohibited
  }}
}}
"""


class Egress:
    def __init__(self, thread: NetworkThread) -> None:
        self._thread = thread
        self._has_rules = False
        self._waiters = SyncWaiters()

    async def settled(self) -> None:
        """Waits until the rules are in place. It raises if they cannot be written."""
        if not self._has_rules:
            await self._waiters.wait()

    async def run(self) -> None:
        with await self._thread.socket() as tcp, await self._thread.socket(kind=udp_relay.DATAGRAMS) as udp:
            udp_relay.prepare(udp)
            for listener in (tcp, udp):
                listener.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
                listener.bind((ROUTER_IP, 0))
            tcp.listen()
            await self._write_rules(tcp.getsockname()[1], udp.getsockname()[1])
            async with asyncio.TaskGroup() as group:
                group.create_task(tcp_relay.serve(tcp, _dial))
                group.create_task(udp_relay.UdpRelay(udp, self._dial_udp).run())

    async def _write_rules(self, tcp_port: int, udp_port: int) -> None:
        failures = 0
        while not self._has_rules:
            try:
                await self._redirect(tcp_port, udp_port)
                self._has_rules = True
            except (NftError, OSError) as error:
                message = f"Cannot write the rules for egress; retrying: {error}"
                log.error("%s", message)
                failures += 1
                self._waiters.attempt_failed(failures, message)
                await asyncio.sleep(backoff(failures, first=0.05, most=5))
            self._waiters.attempt_started()
        self._waiters.attempt_succeeded()

    async def _redirect(self, tcp_port: int, udp_port: int) -> None:
        try:
            await run_nft(self._thread, _nft_script(tcp_port, udp_port, tproxy=True))
        except NftError as error:
            await run_nft(self._thread, _nft_script(tcp_port, udp_port, tproxy=False))
            log.warning(
                "without nft_tproxy, there is no UDP egress and no endpoint outside the cluster: %s", error
            )
        else:
            await self._thread.call(receive_any_address)

    async def _dial_udp(
        self, client: udp_relay.Address, destination: udp_relay.Address, opened: ExitStack
    ) -> tuple[socket.socket, socket.socket]:
        """Replies must come from the destination's address, so a socket in the router takes that address."""
        _require_outside(destination[0])
        upstream = opened.enter_context(socket.socket(type=udp_relay.DATAGRAMS))
        upstream.connect(destination)
        downstream = opened.enter_context(await self._thread.socket(kind=udp_relay.DATAGRAMS))
        downstream.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        downstream.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        downstream.bind(destination)
        downstream.connect(client)
        return upstream, downstream


async def _dial(client: asyncio.StreamWriter) -> tcp_relay.Connection:
    ip, port = client.get_extra_info("sockname")
    if ip == ROUTER_IP:
        original = client.get_extra_info("socket").getsockopt(socket.SOL_IP, _ORIGINAL_DESTINATION, 16)
        ip, port = udp_relay.unpack_address(original)
    _require_outside(ip)
    return await tcp_relay.connect(socket.socket(), (ip, port))
