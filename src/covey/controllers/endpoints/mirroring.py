"""Mirrors hand-written Endpoints to EndpointSlices, as upstream's mirroring controller does."""

from collections.abc import Iterator, Sequence

from covey.api.objects import Obj, annotations_of, labels_of, name_of, owner_reference
from covey.api.resources import ENDPOINT_SLICES
from covey.api.services import Port, is_headless, read_ports
from covey.api.well_known import HEADLESS, LAST_APPLIED, SERVICE_NAME
from covey.controllers.endpoints.endpoints import MAX_ADDRESSES
from covey.controllers.endpoints.endpointslices import (
    MANAGED_BY,
    SLICE_SIZE,
    has_fields,
    slice_content,
    write_slice,
)
from covey.reconcile.actions import Action, Delete

FROM_ENDPOINTS = "endpointslicemirroring-controller.k8s.io"


SKIP_MIRROR = "endpointslice.kubernetes.io/skip-mirror"


_LEADER_RECORD = "control-plane.alpha.kubernetes.io/leader"


def plan_mirror(service: Obj | None, endpoints: Obj | None, slices: Sequence[Obj]) -> list[Action]:
    """Makes the slices of a Service without a selector match its Endpoints."""
    if service is None or endpoints is None or not _is_mirrored(service, endpoints):
        return [Delete(ENDPOINT_SLICES, stored) for stored in slices]
    labels = {**labels_of(endpoints), SERVICE_NAME: name_of(service), MANAGED_BY: FROM_ENDPOINTS}
    if is_headless(service):
        labels[HEADLESS] = ""
    annotations = {key: value for key, value in annotations_of(endpoints).items() if key != LAST_APPLIED}
    metadata = {"labels": labels, "annotations": annotations, "ownerReferences": [owner_reference(endpoints)]}
    spare, missing = list(slices), []
    for content in _mirrored_contents(endpoints):
        equal = next(
            (s for s in spare if has_fields(s, content) and has_fields(s["metadata"], metadata)), None
        )
        if equal:
            spare.remove(equal)
        else:
            missing.append(content)
    actions = []
    for content in missing:
        reused = next((s for s in spare if s["addressType"] == content["addressType"]), None)
        if reused:
            spare.remove(reused)
        actions.append(write_slice(service, reused, metadata, content))
    return [*actions, *(Delete(ENDPOINT_SLICES, stored) for stored in spare)]


def _is_mirrored(service: Obj, endpoints: Obj) -> bool:
    opted_out = labels_of(endpoints).get(SKIP_MIRROR) == "true" or _LEADER_RECORD in annotations_of(endpoints)
    return not opted_out and not service["spec"].get("selector")


def _mirrored_contents(endpoints: Obj) -> Iterator[Obj]:
    groups: dict[tuple[str, tuple[Port, ...]], dict[str, Obj]] = {}
    for subset in endpoints.get("subsets") or ():
        ready = [(address, True) for address in subset.get("addresses") or ()]
        unready = [(address, False) for address in subset.get("notReadyAddresses") or ()]
        ports = read_ports(subset)
        for address, is_ready in [*ready, *unready][:MAX_ADDRESSES]:
            endpoint = {"addresses": [address["ip"]], "conditions": {"ready": is_ready}}
            endpoint |= {f: address[f] for f in ("hostname", "nodeName", "targetRef") if address.get(f)}
            family = "IPv6" if ":" in address["ip"] else "IPv4"
            groups.setdefault((family, ports), {}).setdefault(address["ip"], endpoint)
    for (family, ports), by_ip in groups.items():
        listed = list(by_ip.values())
        for start in range(0, len(listed), SLICE_SIZE):
            yield slice_content(family, ports, listed[start : start + SLICE_SIZE])
