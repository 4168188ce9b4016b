"""NodePort and LoadBalancer Services, served on the cluster's own loopback address."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from covey.api.objects import Key, Obj, key_of
from covey.api.resources import SERVICES
from covey.api.services import WITH_CLUSTER_IP, wants_load_balancer
from covey.linux.net.network_thread import NetworkThread
from covey.proxy import relay, udp_relay
from covey.proxy.service_ports import cluster_ip_of, is_ours
from covey.reconcile.actions import Record
from covey.reconcile.context import Context

_KINDS = {"TCP": socket.SOCK_STREAM, "UDP": socket.SOCK_DGRAM}
_RETRY_SECONDS = 2  # no event says that a port has come free


class _Door(NamedTuple):
    service: Key
    protocol: str
    port: int
    inside: tuple[str, int]


def _doors(service: Obj | None) -> Iterator[_Door]:
    if service is None or not is_ours(service):
        return
    for port in service["spec"].get("ports") or ():
        protocol = port.get("protocol", "TCP")
        for outside in (port.get("nodePort"), wants_load_balancer(service) and port["port"]):
            if outside and protocol in _KINDS:
                yield _Door(key_of(service), protocol, outside, (cluster_ip_of(service), port["port"]))


class NodePorts:
    def __init__(self, context: Context, thread: NetworkThread, address: str) -> None:
        self._context = context
        self._thread = thread
        self._address = address
        self._wanted: dict[_Door, None] = {}  # oldest first, which decides a contested port
        self._changed = asyncio.Event()
        self._services = context.informers.of(SERVICES, WITH_CLUSTER_IP)
        self._services.on_change(self._on_service)

    def _on_service(self, old: Obj | None, new: Obj | None) -> None:
        before, after = set(_doors(old)), set(_doors(new))
        if before != after:
            for door in before - after:
                del self._wanted[door]
            self._wanted |= dict.fromkeys(after)
            self._changed.set()

    async def run(self) -> None:
        opened: dict[_Door, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                self._changed.clear()
                for door in opened.keys() - self._wanted.keys():
                    opened[door].cancel()
                    await asyncio.wait([opened.pop(door)])
                for door in self._wanted:
                    if door not in opened and (listener := self._bind(door)):
                        opened[door] = group.create_task(self._serve(door, listener))
                await asyncio.sleep(0)  # a task that has started closes its socket when cancelled
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS if len(opened) < len(self._wanted) else None):
                        await self._changed.wait()

    def _bind(self, door: _Door) -> socket.socket | None:
        listener = socket.socket(socket.AF_INET, _KINDS[door.protocol])
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, door.protocol == "TCP")
            listener.bind((self._address, door.port))
            if door.protocol == "TCP":
                listener.listen()
        except OSError as error:
            listener.close()
            message = f"Cannot listen on {self._address}:{door.port}/{door.protocol}: {error.strerror}"
            if isinstance(error, PermissionError):
                message += "; use the node port, or lower net.ipv4.ip_unprivileged_port_start"
            if service := self._services.get(door.service):
                failure = Record(service, "PortUnavailable", message, warning=True, once=True)
                self._context.events.record("proxy", failure)
            return None
        return listener

    async def _serve(self, door: _Door, listener: socket.socket) -> None:
        async def dial(client: asyncio.StreamWriter) -> relay.Connection:
            return await relay.connect(await self._thread.socket(), door.inside)

        if door.protocol == "TCP":
            await relay.serve(listener, dial)
        else:
            await udp_relay.serve(listener, self._thread, door.inside)
