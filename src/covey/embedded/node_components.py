"""Creates the node components (kubelet, proxy, DNS and fault agent), one set for all virtual nodes."""

import os
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from covey.api.well_known import API_IP, COMMAND_IP
from covey.client.pod_streams import PodStreams
from covey.embedded.directory import ClusterDirectory
from covey.embedded.host_change import host_change, record_host
from covey.embedded.network_policy import policy_agent
from covey.embedded.settings import Settings
from covey.reconcile.context import Component, Context

if TYPE_CHECKING:
    from covey.kubelet.kubelet import Kubelet

_KUBEADM_TTL_SECONDS = 30

Barrier = Callable[[], Awaitable[None]]


async def _no_wait() -> None:
    pass


@dataclass(frozen=True, slots=True)
class NodeComponents:
    """The components to run, and what the API server and the supervisor need from them."""

    components: list[Component]
    streams: PodStreams | None = None
    #: Returns once no pod's status describes containers from before the cluster restarted.
    resumed: Barrier = _no_wait
    kubelet: "Kubelet | None" = None
    #: Returns once DNS, the proxy, partitions and policies reflect every write so far.
    network_settled: Barrier = _no_wait
    api_sockets: list[socket.socket] = field(default_factory=list)
    command_namespaces: list[int] = field(default_factory=list)
    #: Makes a socket from which the API server reaches pods, and to which faults on `@api` apply.
    new_api_socket: Callable[[], Awaitable[socket.socket]] | None = None
    #: Returns once the nodes show the host's GPUs.
    find_gpus: Barrier | None = None


def simulated_node_components(context: Context) -> NodeComponents:
    """Create the components for --simulate, which run no process and have no network."""
    from covey.faults.agent import FaultAgent
    from covey.kubelet.simulated import SimulatedKubelet

    faults = FaultAgent(context, None, None)
    return NodeComponents(
        [SimulatedKubelet(context, jobs_succeed=True), faults], network_settled=faults.settled
    )


async def real_node_components(
    context: Context,
    directory: ClusterDirectory,
    settings: Settings,
    endpoints_settled: Barrier,
    *,
    with_command: bool,
) -> NodeComponents:
    """Create the pod network and the components that run real pods on it."""
    from covey.dns.server import DnsServer
    from covey.faults.agent import FaultAgent
    from covey.images.service import ImageService, default_cache
    from covey.kubelet.config import KubeletConfig
    from covey.kubelet.kubelet import Kubelet
    from covey.kubelet.volumes.host_dns import host_search_domains
    from covey.linux.net.router import Router
    from covey.proxy.egress import Egress
    from covey.proxy.node_ports import NodePorts
    from covey.proxy.proxier import Proxier

    async def network_settled() -> None:
        for settled in (endpoints_settled, dns.settled, proxy.settled, faults.settled):
            await settled()
        if egress:
            await egress.settled()
        if policies:
            await policies.settled()

    change = host_change(directory)
    record_host(directory)
    host_path = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = f"{host_path}:/usr/sbin:/sbin"  # nft is there, and most users' PATH omits it
    config = KubeletConfig(
        directory.path,
        host_path,
        Path.cwd(),
        settings.images,
        settings.fast_probes,
        strict=settings.strict,
        host_searches=() if settings.offline else host_search_domains(),
        pod_max_pids=settings.pod_max_pids,
        clock_faults=settings.clock_faults,
        entrypoints=settings.entrypoints,
        host_change=change,
    )
    router = await Router.start()
    ttl = _KUBEADM_TTL_SECONDS if settings.strict else 0
    dns = DnsServer(context, router.thread, forward=not settings.offline, ttl=ttl)
    proxy = Proxier(
        context,
        router.thread,
        node=None,
        keep_stale_tcp=settings.strict,
        ends_in_silence=router.ends_in_silence,
    )
    kubelet = Kubelet(
        context, config, router, ImageService(default_cache(), settings.offline), network_settled
    )
    disks = kubelet.enable_disk_faults() if settings.disk_faults else None
    faults = FaultAgent(context, router, kubelet, disks)
    components: list[Component] = [
        dns,
        proxy,
        NodePorts(context, router.thread, settings.address),
        faults,
        kubelet,
    ]
    egress = None if settings.offline else Egress(router.thread)
    if egress:
        components.append(egress)
    policies = policy_agent(context, router) if settings.network_policy else None
    if policies:
        components.append(policies)
    api_sockets = [await router.thread.call(socket.create_server, (API_IP, 443))]
    command_namespaces = []
    if with_command:
        network = await router.attach(COMMAND_IP)
        # Listen on the same address as on the host, so that one kubeconfig works in both networks.
        api_sockets.append(await network.call(lambda: socket.create_server(("127.0.0.1", settings.api_port))))
        command_namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "pid")]
        command_namespaces.append(os.dup(network.fileno()))
        network.close()
    return NodeComponents(
        components,
        kubelet.streams,
        kubelet.resumed,
        kubelet,
        network_settled,
        api_sockets,
        command_namespaces,
        partial(router.thread.call, _socket_at_api_ip),
        kubelet.find_gpus,
    )


def _socket_at_api_ip() -> socket.socket:
    bound = socket.socket()
    bound.bind((API_IP, 0))
    return bound
