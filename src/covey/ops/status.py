"""Summarizes the cluster for `covey status`. `-o json` prints these dictionaries, so only add to them."""

from collections.abc import Collection, Sequence
from typing import TypedDict

from covey.api.cluster_state import ClusterState
from covey.api.endpointslices import ready_endpoints, service_of
from covey.api.kinds.pod.columns import restart_count
from covey.api.objects import (
    Key,
    Obj,
    annotations_of,
    condition_of,
    dig,
    has_condition,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from covey.api.pods import container_statuses, ip_of, is_finished, is_ready, node_of, phase_of
from covey.api.resources import (
    DISAGGREGATED_SETS,
    ENDPOINT_SLICES,
    FAULTS,
    NETWORK_POLICIES,
    NODES,
    PVCS,
    SERVICES,
)
from covey.api.well_known import AFFINITY, LWS_GROUP_INDEX, LWS_NAME, ZONE
from covey.faults.planner import active_faults
from covey.faults.view import FaultView, fault_view
from covey.ops.readiness import WORKLOADS, readiness, top_level_workloads

OVERVIEW_RESOURCES = (*WORKLOADS, NODES, SERVICES, ENDPOINT_SLICES, FAULTS, PVCS, NETWORK_POLICIES)
#: Only this many restart loops have their last lines read.
LOOPS_WITH_LINES = 5


class NodeView(TypedDict):
    name: str
    zone: str
    ready: bool
    cordoned: bool


class PodView(TypedDict):
    name: str
    group: str | None
    state: str
    ready: bool
    restarts: int
    ip: str
    node: str
    zone: str
    dnsName: str | None
    #: Whether another image has been loaded or pulled under the name of one that it runs.
    stale: bool


class WorkloadView(TypedDict):
    kind: str
    namespace: str
    name: str
    ready: bool
    summary: str
    pods: list[PodView]


class ServiceView(TypedDict):
    namespace: str
    name: str
    address: str
    ports: list[str]
    readyEndpoints: int
    affinity: str | None
    hostAddresses: list[str]


class RestartLoopView(TypedDict):
    namespace: str
    pod: str
    container: str
    crashes: int
    exitCode: int
    description: str
    lastLines: list[str]


class Overview(TypedDict):
    nodes: list[NodeView]
    workloads: list[WorkloadView]
    services: list[ServiceView]
    faults: list[str]
    faultDetails: list[FaultView]
    restartLoops: list[RestartLoopView]
    #: Both as NAMESPACE/NAME.
    unboundClaims: list[str]
    networkPolicies: list[str]


def overview(
    state: ClusterState, loops: Sequence[RestartLoopView] = (), stale: Collection[str] = ()
) -> Overview:
    """`stale` holds UIDs of pods."""
    nodes = {name_of(node): _node(node) for node in state.all(NODES)}
    endpoints = published_endpoints(state)
    names = {
        dig(endpoint, "targetRef", "uid"): f"{endpoint['hostname']}.{service.name}"
        for service, published in endpoints.items()
        for endpoint in published
        if endpoint.get("hostname")
    }
    services = (service for service in state.all(SERVICES) if key_of(service) != Key("default", "kubernetes"))
    host = _host_address(state.all(NODES))
    return {
        "nodes": list(nodes.values()),
        "workloads": [_workload(obj, state, nodes, names, stale) for obj in top_level_workloads(state)],
        "services": [_service(service, endpoints.get(key_of(service), ()), host) for service in services],
        "faults": list(map(str, active_faults(state))),
        "faultDetails": list(map(fault_view, active_faults(state))),
        "restartLoops": list(loops),
        "unboundClaims": [str(key_of(c)) for c in state.all(PVCS) if dig(c, "status", "phase") != "Bound"],
        "networkPolicies": [str(key_of(policy)) for policy in state.all(NETWORK_POLICIES)],
    }


def published_endpoints(state: ClusterState) -> dict[Key, list[Obj]]:
    """Return each Service's ready endpoints, which are those that DNS and the proxy use."""
    published: dict[Key, list[Obj]] = {}
    for endpoint_slice in state.all(ENDPOINT_SLICES):
        published.setdefault(service_of(endpoint_slice), []).extend(ready_endpoints(endpoint_slice))
    return published


def pod_state(pod: Obj) -> str:
    """Describe a pod in one word, like the STATUS column of `kubectl get pods`."""
    if is_terminating(pod):
        return "Terminating"
    if is_finished(pod):
        return phase_of(pod)
    if is_ready(pod):
        return "Ready"
    if not node_of(pod):
        return str(dig(condition_of(pod, "PodScheduled"), "reason", default="Pending"))
    for status in container_statuses(pod):
        reason = dig(status, "state", "waiting", "reason") or dig(status, "state", "terminated", "reason")
        if reason and reason not in ("Completed", "PodInitializing"):
            return str(reason)
    return "NotReady" if phase_of(pod) == "Running" else "Starting"


def _host_address(nodes: Sequence[Obj]) -> str:
    """Return the address on which node ports listen: the loopback address of the nodes that covey made."""
    addresses = (a["address"] for node in nodes for a in dig(node, "status", "addresses", default=()))
    return min(addresses, key=lambda address: not address.startswith("127."), default="")


def _node(node: Obj) -> NodeView:
    return {
        "name": name_of(node),
        "zone": labels_of(node).get(ZONE, ""),
        "ready": has_condition(node, "Ready"),
        "cordoned": dig(node, "spec", "unschedulable", default=False),
    }


def _workload(
    obj: Obj, state: ClusterState, nodes: dict[str, NodeView], names: dict[str, str], stale: Collection[str]
) -> WorkloadView:
    result = readiness(obj, state)
    pods = [obj] if obj["kind"] == "Pod" else state.pods_of(obj)
    return {
        "kind": obj["kind"],
        "namespace": namespace_of(obj),
        "name": name_of(obj),
        "ready": result.ready,
        "summary": result.summary,
        "pods": [
            _pod(pod, _group(pod, obj), nodes.get(node_of(pod)), names.get(uid_of(pod)), uid_of(pod) in stale)
            for pod in pods
        ],
    }


def _group(pod: Obj, workload: Obj) -> str | None:
    """The group's index. In a DisaggregatedSet, its slice, revision and role come first."""
    labels = labels_of(pod)
    if workload["kind"] == DISAGGREGATED_SETS.kind and LWS_NAME in labels:
        return f"{labels[LWS_NAME]}-{labels.get(LWS_GROUP_INDEX)}".removeprefix(f"{name_of(workload)}-")
    return labels.get(LWS_GROUP_INDEX)


def _pod(pod: Obj, group: str | None, node: NodeView | None, dns_name: str | None, stale: bool) -> PodView:
    return {
        "name": name_of(pod),
        "group": group,
        "state": pod_state(pod),
        "ready": is_ready(pod) and not is_terminating(pod),
        "restarts": restart_count(pod),
        "ip": ip_of(pod),
        "node": node_of(pod),
        "zone": node["zone"] if node else "",
        "dnsName": dns_name,
        "stale": stale,
    }


def _service(service: Obj, endpoints: Sequence[Obj], host: str) -> ServiceView:
    spec = service["spec"]
    ports = spec.get("ports") or ()
    address = spec.get("externalName") or spec.get("clusterIP", "")
    balancers = [
        entry["ip"]
        for entry in dig(service, "status", "loadBalancer", "ingress", default=())
        if "ip" in entry
    ]
    return {
        "namespace": namespace_of(service),
        "name": name_of(service),
        "address": "headless" if address == "None" else address,
        "ports": [f"{port['port']}/{port['protocol']}" for port in ports],
        "readyEndpoints": len({address for endpoint in endpoints for address in endpoint["addresses"]}),
        "affinity": annotations_of(service).get(AFFINITY),
        "hostAddresses": [
            *(f"{ip}:{port['port']}" for ip in balancers for port in ports),
            *(f"{host}:{port['nodePort']}" for port in ports if port.get("nodePort")),
        ],
    }
