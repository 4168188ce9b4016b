"""Wires the API server, the controllers and the agents into one process."""

import asyncio
import base64
import json
import random
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from covey.apiserver.auth.credentials import Credentials
from covey.apiserver.http.server import serve
from covey.apiserver.local_client import open_api
from covey.controllers.deployment.controller import DeploymentController
from covey.controllers.disruption.controller import DisruptionController
from covey.controllers.endpoints.controller import EndpointsController
from covey.controllers.event_expiry.controller import EventExpiry
from covey.controllers.garbage_collector.controller import GarbageCollector
from covey.controllers.job.controller import JobController
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.load_balancer.controller import LoadBalancerController
from covey.controllers.namespace.controller import NamespaceController
from covey.controllers.node_lifecycle.controller import NodeLossController
from covey.controllers.persistentvolumeclaim.controller import ClaimController
from covey.controllers.replicaset.controller import ReplicaSetController
from covey.controllers.serviceaccount.controller import ServiceAccountController
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from covey.controllers.statefulset.controller import StatefulSetController
from covey.embedded.directory import ClusterDirectory
from covey.embedded.node_components import real_machine, simulated_machine
from covey.embedded.virtual_nodes import register_nodes
from covey.reconcile.context import Component, Context
from covey.scheduler.scheduler import Scheduler

_CONTROLLERS: tuple[Callable[[Context], Component], ...] = (
    StatefulSetController,
    LeaderWorkerSetController,
    BurstGateController,
    DeploymentController,
    ReplicaSetController,
    JobController,
    Scheduler,
    ClaimController,
    DisruptionController,
    GarbageCollector,
    NodeLossController,
    NamespaceController,
    EventExpiry,
)


async def run_cluster(
    directory: ClusterDirectory,
    on_ready: Callable[[list[int]], None],
    stopping: asyncio.Event,
    *,
    guest: bool,
) -> None:
    settings = directory.settings()
    listener = _bind_loopback(settings.api_port)
    settings = replace(
        settings, api_port=listener.getsockname()[1], address=settings.address or _own_address()
    )
    directory.remember(settings)
    async with open_api(directory.path) as client, asyncio.TaskGroup() as group:
        directory.write(directory.kubeconfig, _kubeconfig(settings.api_port, client.credentials))
        await register_nodes(client, settings)
        context = Context(client)
        endpoints = EndpointsController(context)
        if settings.simulate:
            machine = simulated_machine(context)
        else:
            machine = await real_machine(context, directory, settings, endpoints.settled, guest=guest)
        components = [
            *(controller(context) for controller in _CONTROLLERS),
            ServiceAccountController(context, client.credentials.ca_pem),
            LoadBalancerController(context, settings.address),
            endpoints,
            *machine.components,
        ]
        running = group.create_task(context.run(components))
        await context.informers.synced()
        await machine.resumed()
        async with serve(client, [listener, *machine.api_sockets], machine.streams, machine.network_settled):
            on_ready(machine.guest_namespaces)
            await stopping.wait()
            await machine.stop()
        running.cancel()


def _bind_loopback(preferred_port: int) -> socket.socket:
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", preferred_port))
    return socket.create_server(("127.0.0.1", 0))


def _own_address() -> str:
    """One of 16 million, clear of 127.0.x.y, where hosts keep their own services."""
    return "127." + ".".join(str(random.randint(1, 254)) for _ in range(3))


def _kubeconfig(port: int, credentials: Credentials) -> str:
    authority = base64.b64encode(credentials.ca_pem.encode()).decode()
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": authority}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "covey",
        "clusters": [{"name": "covey", "cluster": cluster}],
        "users": [{"name": "covey-admin", "user": {"token": credentials.admin_token}}],
        "contexts": [{"name": "covey", "context": {"cluster": "covey", "user": "covey-admin"}}],
    }
    return json.dumps(config, indent=2) + "\n"
