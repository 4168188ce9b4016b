"""Finds which endpoints of a Service one pod reaches, with the same code that the proxy chooses them by."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from covey.api.errors import CoveyError
from covey.api.objects import Key, Obj, key_of, labels_of
from covey.api.pods import node_of
from covey.api.resources import ENDPOINT_SLICES, NAMESPACES, NETWORK_POLICIES, NODES, PODS, SERVICES
from covey.api.well_known import API_IP, PROXY_NAME
from covey.client.interface import Client
from covey.netpol.hosts import Host
from covey.netpol.verdict import Denial, PolicyEvaluator
from covey.ops.cluster_reader import read_cluster
from covey.proxy.endpoint_choice import (
    NODE_NAME,
    Backend,
    BackendAddress,
    EndpointChooser,
    TopologyLabels,
    TrafficPolicy,
    topology_labels_of,
)
from covey.proxy.service_ports import (
    ServicePort,
    cluster_ip_of,
    endpoint_labels_getter,
    exclusive_ip_of,
    is_proxied_by_covey,
    service_ports,
    slices_of,
    traffic_policy_of,
)


@dataclass(frozen=True, slots=True)
class ScoredEndpoint:
    address: str
    pod: str
    node: str
    #: None for an endpoint that is not eligible, such as one that is not ready.
    score: int | None
    matched: tuple[str, ...]
    chosen: bool
    #: Why it gets no connections; empty if it does.
    reason: str
    #: The NetworkPolicies, as NAMESPACE/NAME, that drop the connections which are sent to it.
    denied_by: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class PortRoute:
    address: str
    protocol: str
    endpoints: tuple[ScoredEndpoint, ...]


@dataclass(frozen=True, slots=True)
class ServiceRoute:
    """The result of `covey route`. Its fields are the keys that `-o json` prints, so only add to them."""

    pod: str
    service: str
    #: The client's value for each affinity key.
    affinity: dict[str, str | None]
    min_endpoints: int
    sticky_seconds: int
    ports: tuple[PortRoute, ...]


async def find_service_route(client: Client, pod: Key, service: Key) -> ServiceRoute:
    source, target = await client.get(PODS, pod), await client.get(SERVICES, service)
    _check_proxied(target)
    slices, all_pods, all_nodes = await asyncio.gather(
        client.list(ENDPOINT_SLICES, slices_of(service)), client.list(PODS), client.list(NODES)
    )
    pods, nodes = ({key_of(obj): obj for obj in listing.items} for listing in (all_pods, all_nodes))
    by_ip = {exclusive_ip_of(obj): obj for obj in all_pods.items}
    policy, _ = traffic_policy_of(target)
    describe = endpoint_labels_getter(service.namespace, pods.get, by_ip.get, nodes.get)
    traits = topology_labels_of(source, node_of(source), nodes.get(Key("", node_of(source))))
    evaluator = PolicyEvaluator(await read_cluster(client, (NETWORK_POLICIES, NAMESPACES)))

    def denial(to: BackendAddress, protocol: str) -> Denial | None:
        destination = Host.of(by_ip[to.ip]) if to.ip in by_ip else Host(to.ip)
        return evaluator.denial(Host.of(source), destination, protocol, to.port)

    ports = service_ports(target, policy, slices.items, describe)
    return ServiceRoute(
        pod.name,
        service.name,
        {key: traits.get(key) for key in policy.affinity.keys} if policy.affinity else {},
        policy.affinity.min_endpoints if policy.affinity else 1,
        policy.sticky_seconds,
        tuple(_route_port(policy, port, traits, denial) for port in ports),
    )


def _check_proxied(service: Obj) -> None:
    name = key_of(service).name
    if service["spec"].get("type") == "ExternalName":
        raise CoveyError(f"service {name} is only a DNS alias for {service['spec'].get('externalName')}")
    if not cluster_ip_of(service):
        raise CoveyError(f"service {name} is headless: DNS lists its pods, and the client picks one")
    if cluster_ip_of(service) == API_IP:
        raise CoveyError(f"service {name} is the API server, which has no endpoints to choose from")
    if not is_proxied_by_covey(service):
        raise CoveyError(f"service {name} is left to the proxy named {labels_of(service)[PROXY_NAME]!r}")


def _route_port(
    policy: TrafficPolicy,
    port: ServicePort,
    client: TopologyLabels,
    denial: Callable[[BackendAddress, str], Denial | None],
) -> PortRoute:
    chooser = EndpointChooser(policy, port.backends)
    tier, scores = set(chooser.tier(client)), chooser.scores(client)
    keys = policy.affinity.keys if policy.affinity else ()
    denials = {target: found for target in tier if (found := denial(target, port.frontend.protocol))}
    endpoints = [
        ScoredEndpoint(
            address=f"{backend.target.ip}:{backend.target.port}",
            pod=backend.pod,
            node=backend.node,
            score=scores.get(backend.target),
            matched=tuple(
                k for k, v in zip(keys, backend.values, strict=True) if v is not None and v == client.get(k)
            ),
            chosen=backend.target in tier,
            denied_by=tuple(map(str, denied.policies)) if (denied := denials.get(backend.target)) else (),
            reason=(f"denied by {denied}" if denied else "")
            if backend.target in tier
            else _reason_not_chosen(policy, backend, client, backend.target in scores),
        )
        for backend in port.backends
    ]
    endpoints.sort(key=lambda c: (not c.chosen, 1 if c.score is None else -c.score, c.pod, c.address))
    return PortRoute(f"{port.frontend.ip}:{port.frontend.port}", port.frontend.protocol, tuple(endpoints))


def _reason_not_chosen(
    policy: TrafficPolicy, backend: Backend, client: TopologyLabels, eligible: bool
) -> str:
    if eligible:
        return "lower score" if policy.affinity else "farther away (trafficDistribution)"
    if policy.node_local and client.get(NODE_NAME) not in (None, backend.node):
        return "on another node (internalTrafficPolicy)"
    return "terminating" if backend.draining else "not ready"
