"""Runs the API server, the controllers and the node components together in one process."""

import asyncio
import base64
import json
import random
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from covey.api.errors import CoveyError
from covey.apiserver.auth.credentials import Credentials
from covey.apiserver.http.handler import PostRoutes
from covey.apiserver.http.server import serve
from covey.apiserver.local_client import LocalClient, open_local_client
from covey.controllers.endpoints.controller import EndpointsController
from covey.embedded import debug_request
from covey.embedded.controllers import create_controllers
from covey.embedded.data_reclaimer import DataReclaimer
from covey.embedded.directory import ClusterDirectory
from covey.embedded.kubelet_requests import KubeletRequests
from covey.embedded.network_policy import record_enforcement
from covey.embedded.node_components import real_node_components, simulated_node_components
from covey.embedded.preload import preload_for_first_client
from covey.embedded.snapshot import request as snapshots
from covey.embedded.timeline_recorder import TimelineRecorder
from covey.embedded.virtual_nodes import register_nodes, registered_count
from covey.kubelet.directories import KubeletDirectories
from covey.reconcile.context import Context
from covey.scheduler.scheduler import Scheduler
from covey.store.sqlite_log import StoreDamaged, require_store
from covey.store.store import Store


async def run_cluster(
    directory: ClusterDirectory,
    on_ready: Callable[[list[int]], None],
    stopping: asyncio.Event,
    *,
    with_command: bool,
) -> None:
    """Start every component, call `on_ready` once the API is served, and run until `stopping` is set."""
    settings = directory.settings()
    listener = _bind_loopback(settings.api_port)
    async with _open_client(directory) as client, asyncio.TaskGroup() as group:
        if not settings.api_port:  # the settings are new or were lost, and no one asked for fewer nodes
            settings = replace(settings, nodes=max(settings.nodes, await registered_count(client)))
        address = settings.address or _random_loopback_address()
        settings = replace(settings, api_port=listener.getsockname()[1], address=address)
        directory.save_settings(settings)
        reclaimer = DataReclaimer(client.store, directory, simulate=settings.simulate)
        reclaimer.report_unowned()
        directory.write_atomically(directory.kubeconfig, _kubeconfig(settings.api_port, client.credentials))
        admission, outbound = client.registry.admission, client.registry.outbound
        admission.resuming = True
        outbound.offline, outbound.calls_webhooks = settings.offline, settings.webhooks
        await register_nodes(client, settings)
        await record_enforcement(client, settings.network_policy)
        context = Context(client)
        controllers = create_controllers(
            context, ca_pem=client.credentials.ca_pem, address=settings.address, zonal_claims=settings.strict
        )
        endpoints = next(each for each in controllers if isinstance(each, EndpointsController))
        if settings.simulate:
            node = simulated_node_components(context)
        else:
            node = await real_node_components(
                context, directory, settings, endpoints.settled, with_command=with_command
            )
        outbound.new_socket = node.new_api_socket
        next(each for each in controllers if isinstance(each, Scheduler)).find_gpus = node.find_gpus
        timeline = TimelineRecorder(context, KubeletDirectories(directory.path))
        running = group.create_task(context.run([timeline, *controllers, *node.components]))
        await context.informers.synced()
        reclaiming = group.create_task(reclaimer.run(node.components))
        await _finish_starting(node.resumed(), client.store, stopping)
        admission.resuming = False
        kubelet_requests = KubeletRequests(directory, node.kubelet)
        routes: PostRoutes = {
            **kubelet_requests.routes,
            snapshots.ROUTE: partial(snapshots.serve_snapshot, directory),
            debug_request.ROUTE: partial(debug_request.serve_pid, node.streams),
            **timeline.routes,
        }
        async with serve(client, [listener, *node.api_sockets], node.streams, node.network_settled, routes):
            on_ready(node.command_namespaces)
            await preload_for_first_client(simulate=settings.simulate)
            await stopping.wait()
            await kubelet_requests.stop_pods()
        running.cancel()
        reclaiming.cancel()


@asynccontextmanager
async def _open_client(directory: ClusterDirectory) -> AsyncIterator[LocalClient]:
    """Make a new store only where none has been. The kubeconfig is written once there is one."""
    try:
        if directory.kubeconfig.exists() or KubeletDirectories(directory.path).data_dirs():
            require_store(directory.store)
        async with open_local_client(directory.path) as client:
            yield client
    except StoreDamaged as error:
        raise CoveyError(
            f"{error}\nNo data was removed. To go on, do one of these:\n"
            "  - put back a copy of store.db, and remove store.db-wal unless it is part of that copy\n"
            f"  - rename {directory.path} and run `covey up` again; the claims' data is in its claims/\n"
            "  - discard the cluster and its data with `covey down --purge`"
        ) from None


async def _finish_starting(resumed: Awaitable[None], store: Store, stopping: asyncio.Event) -> None:
    """Components retry a failed write for ever, so on a full disk `resumed` alone would never end."""
    waits = [asyncio.ensure_future(each) for each in (resumed, store.has_failed.wait(), stopping.wait())]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    if stopping.is_set():
        raise CoveyError("the cluster was stopped as it started")
    if store.has_failed.is_set():
        raise CoveyError(store.failure or "a write to the store failed")
    waits[0].result()


def _bind_loopback(preferred_port: int) -> socket.socket:
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", preferred_port))
    return socket.create_server(("127.0.0.1", 0))


def _random_loopback_address() -> str:
    """Pick an address for this cluster's node ports, outside 127.0.0.0/16, which hosts use themselves."""
    return "127." + ".".join(str(random.randint(1, 254)) for _ in range(3))


def _kubeconfig(port: int, credentials: Credentials) -> str:
    ca_data = base64.b64encode(credentials.ca_pem.encode()).decode()
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority-data": ca_data}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "covey",
        "clusters": [{"name": "covey", "cluster": cluster}],
        "users": [{"name": "covey-admin", "user": {"token": credentials.admin_token}}],
        "contexts": [{"name": "covey", "context": {"cluster": "covey", "user": "covey-admin"}}],
    }
    return json.dumps(config, indent=2) + "\n"
