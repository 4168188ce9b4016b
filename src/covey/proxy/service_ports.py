"""Reads a Service and its EndpointSlices into the values that endpoints are chosen from."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson

from covey.api.affinity_annotations import affinity_of
from covey.api.endpointslices import endpoints_of, pod_name_of
from covey.api.objects import Key, Obj, dig, labels_of
from covey.api.pods import ip_of, is_finished, node_of
from covey.api.selectors import Scope, Selector
from covey.api.services import read_ports
from covey.api.well_known import HEADLESS, PROXY_NAME, SERVICE_NAME
from covey.proxy.endpoint_choice import (
    Backend,
    BackendAddress,
    TopologyLabels,
    TrafficPolicy,
    topology_labels_of,
)

COVEY_PROXY_NAME = "covey"
NOT_HEADLESS = Scope.parse(labels=f"!{HEADLESS}")
PROTOCOLS = {"TCP": 6, "UDP": 17, "SCTP": 132}
PROTOCOL_NAMES = {number: name for name, number in PROTOCOLS.items()}
_DEFAULT_STICKY_SECONDS = 10800
_PACKED = "packedEndpoints"
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")


class Frontend(NamedTuple):
    """The cluster IP, protocol and port that clients connect to."""

    ip: str
    protocol: str
    port: int


class ServicePort(NamedTuple):
    """One port of a Service, like kube-proxy's `ServicePort`, with its endpoints."""

    name: str
    frontend: Frontend
    backends: Sequence[Backend]


def slices_of(service: Key) -> Scope:
    return Scope(service.namespace, Selector.from_map({SERVICE_NAME: service.name}))


def packed(slice_: Obj) -> Obj:
    """Returns the slice with its endpoints as compressed JSON, which takes far less memory."""
    rest = {field: value for field, value in slice_.items() if field != "endpoints"}
    return {**rest, _PACKED: zlib.compress(orjson.dumps(endpoints_of(slice_)), 1)}


def unpacked(slice_: Obj) -> Obj:
    if _PACKED not in slice_:
        return slice_
    return {**slice_, "endpoints": orjson.loads(zlib.decompress(slice_[_PACKED]))}


def is_ipv4(text: str) -> bool:
    return _IPV4.fullmatch(text) is not None


def cluster_ip_of(service: Obj) -> str:
    """Returns the Service's IPv4 cluster IP, or an empty string if it has none."""
    addresses = service["spec"].get("clusterIPs") or [service["spec"].get("clusterIP", "")]
    return next(filter(is_ipv4, addresses), "")


def exclusive_ip_of(pod: Obj) -> str:
    """Returns the pod's IPv4 address, or an empty string if it has finished or uses the host's network."""
    if is_finished(pod) or pod["spec"].get("hostNetwork") or not ip_of(pod):
        return ""
    return next(
        filter(is_ipv4, (ip_of(pod), *(entry["ip"] for entry in pod["status"].get("podIPs") or ()))), ""
    )


def is_proxied_by_covey(service: Obj) -> bool:
    """False if the `service-proxy-name` label names another proxy. kube-proxy skips such Services too."""
    return labels_of(service).get(PROXY_NAME, COVEY_PROXY_NAME) == COVEY_PROXY_NAME


def traffic_policy_of(service: Obj) -> tuple[TrafficPolicy, str]:
    """Returns the policy, and a warning if the affinity annotations are invalid and so ignored."""
    spec, affinity, problem = service["spec"], None, ""
    try:
        affinity = affinity_of(service)
    except ValueError as error:
        problem = f"An affinity annotation {error}; connections go to all endpoints in turn"
    timeout = dig(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds") or _DEFAULT_STICKY_SECONDS
    sticky_seconds = int(timeout) if spec.get("sessionAffinity") == "ClientIP" else 0
    return TrafficPolicy(affinity, spec.get("internalTrafficPolicy") == "Local", sticky_seconds), problem


def endpoint_labels_getter(
    namespace: str,
    pod_named: Callable[[Key], Obj | None],
    pod_at: Callable[[str], Obj | None],
    node_named: Callable[[Key], Obj | None],
) -> Callable[[Obj], TopologyLabels]:
    """Returns a function that gives an endpoint's labels: those of its targetRef, or the pod at its IP."""

    def labels_for(endpoint: Obj) -> TopologyLabels:
        key = Key(dig(endpoint, "targetRef", "namespace", default=namespace), pod_name_of(endpoint))
        pod = pod_named(key) or pod_at(endpoint["addresses"][0])
        node = node_of(pod) if pod else endpoint.get("nodeName", "")
        return topology_labels_of(pod, node, node_named(Key("", node)))

    return labels_for


def service_ports(
    service: Obj, policy: TrafficPolicy, slices: Iterable[Obj], labels_for: Callable[[Obj], TopologyLabels]
) -> list[ServicePort]:
    """Joins a Service's ports with their endpoints. `labels_for` is called only if it has affinity."""
    found: dict[tuple[str, str], dict[BackendAddress, Backend]] = {}
    for slice_ in slices:
        backends = list(_backends(slice_, policy, labels_for))
        for port in read_ports(slice_):
            by_target = found.setdefault((port.name, port.protocol), {})
            for backend in backends if port.number else ():
                target = BackendAddress(backend.target.ip, port.number)
                if target not in by_target or backend.ready:  # two slices may list one address
                    by_target[target] = Backend(target, *backend[1:])
    ip = cluster_ip_of(service)
    return [
        ServicePort(name, Frontend(ip, protocol, number), list(found.get((name, protocol), {}).values()))
        for name, protocol, number, _ in read_ports(service["spec"])
        if protocol in PROTOCOLS
    ]


def _backends(
    slice_: Obj, policy: TrafficPolicy, labels_for: Callable[[Obj], TopologyLabels]
) -> Iterator[Backend]:
    for endpoint in endpoints_of(slice_) if slice_["addressType"] == "IPv4" else ():
        if not is_ipv4(address := endpoint["addresses"][0]):
            continue
        conditions, hints = endpoint.get("conditions") or {}, endpoint.get("hints") or {}
        yield Backend(
            BackendAddress(address, 0),
            ready=conditions.get("ready") is not False,
            draining=conditions.get("serving") is not False and bool(conditions.get("terminating")),
            node=endpoint.get("nodeName", ""),
            pod=pod_name_of(endpoint),
            values=tuple(map(labels_for(endpoint).get, policy.affinity.keys)) if policy.affinity else (),
            for_zones=tuple(hint["name"] for hint in hints.get("forZones") or ()),
            for_nodes=tuple(hint["name"] for hint in hints.get("forNodes") or ()),
        )
