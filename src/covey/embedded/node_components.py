"""The agents that stand for a cluster's machines: real processes and a network, or a simulation."""

import os
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from covey.api.names import API_IP
from covey.client.pod_streams import PodStreams
from covey.embedded.directory import ClusterDirectory
from covey.embedded.settings import Settings
from covey.reconcile.context import Component, Context

GUEST_IP = "10.244.255.1"
_STOP_GRACE_SECONDS = 3

Barrier = Callable[[], Awaitable[None]]


async def _at_once() -> None:
    pass


@dataclass(frozen=True, slots=True)
class Machine:
    components: list[Component]
    streams: PodStreams | None = None
    #: Returns once no pod's status speaks of processes of an earlier run.
    resumed: Barrier = _at_once
    stop: Barrier = _at_once
    #: Returns once DNS, the proxy and partitions reflect every write so far.
    network_settled: Barrier = _at_once
    api_sockets: list[socket.socket] = field(default_factory=list)
    guest_namespaces: list[int] = field(default_factory=list)


def simulated_machine(context: Context) -> Machine:
    from covey.faults.agent import FaultAgent
    from covey.kubelet.simulated import SimulatedKubelet

    faults = FaultAgent(context, None, None)
    return Machine([SimulatedKubelet(context), faults], network_settled=faults.settled)


async def real_machine(
    context: Context,
    directory: ClusterDirectory,
    settings: Settings,
    endpoints_settled: Barrier,
    *,
    guest: bool,
) -> Machine:
    from covey.dns.server import DnsServer
    from covey.faults.agent import FaultAgent
    from covey.images.store import ImageStore, default_cache
    from covey.kubelet.config import KubeletConfig
    from covey.kubelet.kubelet import Kubelet
    from covey.linux.net.router import Router
    from covey.proxy.egress import Egress
    from covey.proxy.node_ports import NodePorts
    from covey.proxy.proxier import Proxier

    async def network_settled() -> None:
        for settled in (endpoints_settled, dns.settled, proxy.settled, faults.settled):
            await settled()
        if egress:
            await egress.settled()

    host_path = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = f"{host_path}:/usr/sbin:/sbin"  # nft lives there, off most users' PATH
    config = KubeletConfig(directory.path, host_path, Path.cwd(), settings.images, settings.fast_probes)
    router = await Router.start()
    dns = DnsServer(context, router.thread, forward=not settings.offline)
    proxy = Proxier(context, router.thread, node=None)
    node = Kubelet(context, config, router, ImageStore(default_cache(), settings.offline), network_settled)
    faults = FaultAgent(context, router.thread, node)
    components: list[Component] = [
        dns,
        proxy,
        NodePorts(context, router.thread, settings.address),
        faults,
        node,
    ]
    egress = None if settings.offline else Egress(router.thread)
    if egress:
        components.append(egress)
    api_sockets = [await router.thread.call(socket.create_server, (API_IP, 443))]
    guest_namespaces = []
    if guest:
        network = await router.attach(GUEST_IP)
        # The same address as on the host, so that the one kubeconfig works in both places.
        api_sockets.append(await network.call(lambda: socket.create_server(("127.0.0.1", settings.api_port))))
        guest_namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "pid")]
        guest_namespaces.append(os.dup(network.fileno()))
        network.close()
    stop = partial(node.stop, _STOP_GRACE_SECONDS)
    return Machine(
        components, node.streams, node.resumed, stop, network_settled, api_sockets, guest_namespaces
    )
