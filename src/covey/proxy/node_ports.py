"""NodePort and LoadBalancer Services, served on the cluster's own loopback address."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

from covey.api.objects import Key, Obj, key_of
from covey.api.resources import SERVICES
from covey.api.services import WITH_CLUSTER_IP, wants_load_balancer
from covey.linux.net.network_thread import NetworkThread
from covey.proxy import tcp_relay, udp_relay
from covey.proxy.service_ports import cluster_ip_of, is_proxied_by_covey
from covey.reconcile.actions import RecordEvent
from covey.reconcile.context import Context

_SOCKET_TYPES = {"TCP": socket.SOCK_STREAM, "UDP": socket.SOCK_DGRAM}
_RETRY_SECONDS = 2  # no event says that a port has come free


class _HostPort(NamedTuple):
    """A port to listen on, and the cluster IP and port to relay it to."""

    service: Key
    protocol: str
    port: int
    cluster_address: tuple[str, int]


def _host_ports(service: Obj | None) -> Iterator[_HostPort]:
    if service is None or not is_proxied_by_covey(service):
        return
    for port in service["spec"].get("ports") or ():
        protocol = port.get("protocol", "TCP")
        for outside in (port.get("nodePort"), wants_load_balancer(service) and port["port"]):
            if outside and protocol in _SOCKET_TYPES:
                yield _HostPort(key_of(service), protocol, outside, (cluster_ip_of(service), port["port"]))


class NodePorts:
    def __init__(self, context: Context, thread: NetworkThread, address: str) -> None:
        self._context = context
        self._thread = thread
        self._address = address
        self._wanted: dict[_HostPort, None] = {}  # oldest first, which decides a contested port
        self._changed = asyncio.Event()
        self._services = context.informers.of(SERVICES, WITH_CLUSTER_IP)
        self._services.on_change(self._on_service)

    def _on_service(self, old: Obj | None, new: Obj | None) -> None:
        before, after = set(_host_ports(old)), set(_host_ports(new))
        if before != after:
            for host_port in before - after:
                del self._wanted[host_port]
            self._wanted |= dict.fromkeys(after)
            self._changed.set()

    async def run(self) -> None:
        opened: dict[_HostPort, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                self._changed.clear()
                for host_port in opened.keys() - self._wanted.keys():
                    opened[host_port].cancel()
                    await asyncio.wait([opened.pop(host_port)])
                for host_port in self._wanted:
                    if host_port not in opened and (listener := self._bind(host_port)):
                        opened[host_port] = group.create_task(self._serve(host_port, listener))
                await asyncio.sleep(0)  # a task that has started closes its socket when cancelled
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS if len(opened) < len(self._wanted) else None):
                        await self._changed.wait()

    def _bind(self, host_port: _HostPort) -> socket.socket | None:
        listener = socket.socket(socket.AF_INET, _SOCKET_TYPES[host_port.protocol])
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, host_port.protocol == "TCP")
            if host_port.protocol == "UDP":
                udp_relay.prepare(listener)
            listener.bind((self._address, host_port.port))
            if host_port.protocol == "TCP":
                listener.listen()
        except OSError as error:
            listener.close()
            message = (
                f"Cannot listen on {self._address}:{host_port.port}/{host_port.protocol}: {error.strerror}"
            )
            if isinstance(error, PermissionError):
                message += "; use the node port, or lower net.ipv4.ip_unprivileged_port_start"
            if service := self._services.get(host_port.service):
                failure = RecordEvent(service, "PortUnavailable", message, warning=True, once=True)
                self._context.events.record("proxy", failure)
            return None
        return listener

    async def _serve(self, host_port: _HostPort, listener: socket.socket) -> None:
        async def dial(client: asyncio.StreamWriter) -> tcp_relay.Connection:
            return await tcp_relay.connect(await self._thread.socket(), host_port.cluster_address)

        async def dial_udp(
            client: udp_relay.Address, destination: udp_relay.Address, opened: ExitStack
        ) -> tuple[socket.socket, None]:
            upstream = opened.enter_context(await self._thread.socket(socket.AF_INET, udp_relay.DATAGRAMS))
            upstream.connect(host_port.cluster_address)
            return upstream, None

        source = ("node-port", host_port.port)
        if host_port.protocol == "TCP":
            await tcp_relay.serve(listener, dial, source)
        else:
            await udp_relay.UdpRelay(listener, dial_udp, source).run()
