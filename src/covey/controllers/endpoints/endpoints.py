"""Builds a pod's endpoint in a Service, and the Service's v1 Endpoints object."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from covey.api.objects import Obj, annotations_of, is_terminating, labels_of, name_of, namespace_of, uid_of
from covey.api.pods import ip_of, is_finished, is_ready, node_of
from covey.api.resources import ENDPOINTS
from covey.api.services import Port, is_headless, publishes_unready, target_port
from covey.api.well_known import HEADLESS, ZONE
from covey.reconcile.actions import Action, Create, Update

MAX_ADDRESSES = 1000
OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity"
ENDPOINTS_MANAGED_BY = "endpoints.kubernetes.io/managed-by"


class PodEndpoint(NamedTuple):
    """One pod's endpoint. Pods share a slice only if their ports are equal; named ports may differ."""

    ports: tuple[Port, ...]
    endpoint: Obj  # as an EndpointSlice lists it


def inherited_labels(service: Obj) -> dict[str, str]:
    labels = {key: value for key, value in labels_of(service).items() if key != HEADLESS}
    return {**labels, HEADLESS: ""} if is_headless(service) else labels


def pod_endpoint_of(service: Obj, pod: Obj, node: Obj | None) -> PodEndpoint | None:
    """Returns a selected pod's endpoint, or None if the pod has no address or has finished."""
    if not ip_of(pod) or is_finished(pod):
        return None
    serving, terminating = is_ready(pod), is_terminating(pod)
    ready = publishes_unready(service) or (serving and not terminating)
    endpoint: Obj = {
        "addresses": [ip_of(pod)],
        "conditions": {"ready": ready, "serving": serving, "terminating": terminating},
        "targetRef": {
            "kind": "Pod",
            "namespace": namespace_of(pod),
            "name": name_of(pod),
            "uid": uid_of(pod),
        },
    }
    zone = labels_of(node).get(ZONE, "") if node else ""
    named = pod["spec"].get("subdomain") == name_of(service)
    optional = {
        "hostname": named and pod["spec"].get("hostname"),
        "nodeName": node_of(pod),
        "zone": zone,
        "hints": ready and _hints(service["spec"].get("trafficDistribution"), node_of(pod), zone),
    }
    endpoint |= {field: value for field, value in optional.items() if value}
    ports = (
        Port(port.get("name", ""), port.get("protocol", "TCP"), number, port.get("appProtocol", ""))
        for port in service["spec"].get("ports") or ()
        if (number := target_port(pod, port))
    )
    return PodEndpoint(tuple(ports), endpoint)


def _hints(distribution: str | None, node: str, zone: str) -> Obj:
    hints: Obj = {}
    if zone and distribution in ("PreferClose", "PreferSameZone", "PreferSameNode"):
        hints["forZones"] = [{"name": zone}]
    if node and distribution == "PreferSameNode":
        hints["forNodes"] = [{"name": node}]
    return hints


def plan_endpoints(service: Obj, entries: Iterable[PodEndpoint], existing: Obj | None) -> list[Action]:
    """At most 1,000 addresses, ready ones first, with an annotation if that left some out."""
    listed = sorted(_listed(service, entries), key=lambda entry: not entry.endpoint["conditions"]["ready"])
    subsets = _subsets(listed[:MAX_ADDRESSES])
    labels = {**inherited_labels(service), ENDPOINTS_MANAGED_BY: "endpoint-controller"}
    before = annotations_of(existing) if existing else {}
    annotations = {key: value for key, value in before.items() if key != OVER_CAPACITY}
    if len(listed) > MAX_ADDRESSES:
        annotations[OVER_CAPACITY] = "truncated"
    identity = (
        existing["metadata"] if existing else {"namespace": namespace_of(service), "name": name_of(service)}
    )
    metadata = {**identity, "labels": labels, "annotations": annotations}
    wanted = {"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets}
    if existing is None:
        return [Create(ENDPOINTS, wanted)]
    same = (existing.get("subsets") or [], labels_of(existing), before) == (subsets, labels, annotations)
    return [] if same else [Update(ENDPOINTS, wanted)]


def _listed(service: Obj, entries: Iterable[PodEndpoint]) -> Iterator[PodEndpoint]:
    portless = not service["spec"].get("ports")
    for entry in entries:
        conditions = entry.endpoint["conditions"]
        if (entry.ports or portless) and (conditions["ready"] or not conditions["terminating"]):
            yield entry


def _subsets(entries: Iterable[PodEndpoint]) -> list[Obj]:
    subsets: dict[tuple[Port, ...], Obj] = {}
    for ports, endpoint in sorted(entries, key=lambda entry: entry.endpoint["addresses"]):
        address = {"ip": endpoint["addresses"][0]}
        address |= {
            field: endpoint[field] for field in ("hostname", "nodeName", "targetRef") if field in endpoint
        }
        side = "addresses" if endpoint["conditions"]["ready"] else "notReadyAddresses"
        subsets.setdefault(ports, {}).setdefault(side, []).append(address)
    for ports, subset in subsets.items():
        if ports:
            subset["ports"] = [{k: v for k, v in port.as_json().items() if v} for port in ports]
    return [subsets[ports] for ports in sorted(subsets)]
