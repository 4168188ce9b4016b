"""Forwards a port on the host's loopback to a pod, or round-robin to a Service's pods."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from itertools import count
from typing import Protocol

from covey.api.errors import CoveyError, Unavailable
from covey.api.objects import Key, Obj, key_of, name_of
from covey.api.pods import phase_of
from covey.api.resources import ENDPOINT_SLICES, PODS, SERVICES, Resource
from covey.api.services import read_ports, selector_of
from covey.client.interface import Client
from covey.client.pod_streams import PodStreams
from covey.ops.lookup import find_object, find_pods, preferred_pod
from covey.ops.readiness import WORKLOADS
from covey.proxy import tcp_relay
from covey.proxy.endpoint_choice import EndpointChooser, TrafficPolicy
from covey.proxy.service_ports import service_ports, slices_of

_Pick = Callable[[], Awaitable[tuple[Key, int]]]


class StreamingClient(Client, PodStreams, Protocol):
    pass


@asynccontextmanager
async def port_forward(
    client: StreamingClient, reference: str, namespace: str, port: int, local_port: int = 0
) -> AsyncIterator[int]:
    """Yield the port on 127.0.0.1. Each connection looks its pod up again, so this survives a restart."""
    resource, obj = await find_object(client, reference, namespace)
    if resource not in (*WORKLOADS, SERVICES):
        raise CoveyError(f"cannot forward to {reference}; name a pod, a workload or a service")
    if not 0 < port < 65536 or not 0 <= local_port < 65536:
        raise CoveyError("a port must be between 1 and 65535")
    if resource == SERVICES:
        pick = _service_picker(client, obj, port)
    else:
        pick = _pod_picker(obj, port) if resource == PODS else _workload_picker(client, resource, obj, port)

    async def dial(_: asyncio.StreamWriter) -> tcp_relay.Connection:
        return await client.connect(*await pick())

    try:
        listener = socket.create_server(("127.0.0.1", local_port))
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise CoveyError(f"cannot listen on 127.0.0.1:{local_port}: {reason}") from None
    with listener:
        bound = listener.getsockname()[1]
        serving = asyncio.create_task(tcp_relay.serve(listener, dial))
        try:
            yield bound
        finally:
            serving.cancel()
            await asyncio.wait([serving])


def _pod_picker(pod: Obj, port: int) -> _Pick:
    if phase_of(pod) in ("Succeeded", "Failed"):
        raise CoveyError(f"pod {name_of(pod)} has finished ({phase_of(pod)})")

    async def pick() -> tuple[Key, int]:
        return key_of(pod), port

    return pick


def _workload_picker(client: Client, resource: Resource, workload: Obj, port: int) -> _Pick:
    async def pick() -> tuple[Key, int]:
        pods = await find_pods(client, resource, await client.get(resource, key_of(workload)))
        return key_of(preferred_pod(pods)), port

    return pick


def _service_picker(client: Client, service: Obj, port: int) -> _Pick:
    key, counter = key_of(service), count()
    offered = [p.number for p in read_ports(service["spec"]) if p.protocol == "TCP"]
    if not selector_of(service):
        raise CoveyError(f"service {key.name} has no selector, so no pods to forward to")
    if port not in offered:
        listed = ", ".join(map(str, offered)) or "none"
        raise CoveyError(f"service {key.name} has no TCP port {port}; it has {listed}")

    async def pick() -> tuple[Key, int]:
        slices = (await client.list(ENDPOINT_SLICES, slices_of(key))).items
        ports = service_ports(service, TrafficPolicy(), slices, lambda _: {})
        backends = next(p.backends for p in ports if p.frontend[1:] == ("TCP", port))
        if not (tier := EndpointChooser(TrafficPolicy(), backends).tier({})):
            raise Unavailable(f"service {key.name} has no ready endpoint")
        target = tier[next(counter) % len(tier)]
        return Key(key.namespace, next(b.pod for b in backends if b.target == target)), target.port

    return pick
