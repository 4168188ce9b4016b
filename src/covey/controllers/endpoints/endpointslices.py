"""EndpointSlices: which slice lists which endpoint, and the mirror of hand-written Endpoints."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from covey.api.endpointslices import endpoints_of, pod_name_of
from covey.api.names import HEADLESS, LAST_APPLIED, SERVICE_NAME
from covey.api.objects import (
    Obj,
    annotations_of,
    labels_of,
    name_of,
    namespace_of,
    owner_reference,
)
from covey.api.resources import ENDPOINT_SLICES
from covey.api.services import Port, is_headless, read_ports
from covey.controllers.endpoints.endpoints import MAX_ADDRESSES, Member, inherited_labels
from covey.reconcile.actions import Action, Create, Delete, Update

SLICE_SIZE = 100
MANAGED_BY = "endpointslice.kubernetes.io/managed-by"
FROM_PODS = "endpointslice-controller.k8s.io"
FROM_ENDPOINTS = "endpointslicemirroring-controller.k8s.io"
SKIP_MIRROR = "endpointslice.kubernetes.io/skip-mirror"
_LEADER_RECORD = "control-plane.alpha.kubernetes.io/leader"


@dataclass(slots=True)
class _Draft:
    stored: Obj | None
    ports: tuple[Port, ...]
    endpoints: list[Obj]
    changed: bool = False


def plan_slices(
    service: Obj,
    slices: Sequence[Obj],
    members: Mapping[str, Member],
    changed: Collection[str],
    holders: Collection[str],
) -> list[Action]:
    """Bring the pods named in `changed` up to date, reading only `holders`, the slices that list them.

    A pod stays in its slice. A new one goes to a slice that is being written anyway, else to the
    fullest with room, else to a new one. A Service without pods keeps one empty slice.
    """
    drafts = [_Draft(stored, read_ports(stored), endpoints_of(stored)) for stored in slices]
    housed: set[str] = set()
    for draft in drafts:
        if draft.stored and name_of(draft.stored) in holders:
            kept = list(_still_belonging(draft, members, housed))
            draft.changed, draft.endpoints = kept != draft.endpoints, kept
    homeless: dict[tuple[Port, ...], list[Obj]] = {}
    for name in sorted(name for name in changed if name in members and name not in housed):
        homeless.setdefault(members[name].ports, []).append(members[name].endpoint)
    for ports, endpoints in homeless.items():
        _house(drafts, ports, endpoints)
    wanted = [draft for draft in drafts if draft.endpoints]
    if not wanted:
        wanted = drafts[:1] or [_Draft(None, (), [])]
        wanted[0].changed |= bool(wanted[0].ports)
        wanted[0].ports = ()
    labels = {**inherited_labels(service), SERVICE_NAME: name_of(service), MANAGED_BY: FROM_PODS}
    metadata = {"labels": labels, "ownerReferences": [owner_reference(service)]}
    writes = [
        _write(service, draft.stored, metadata, _content("IPv4", draft.ports, draft.endpoints))
        for draft in wanted
        if draft.changed or draft.stored is None or not _has(draft.stored["metadata"], metadata)
    ]
    emptied = (d.stored for d in drafts if d.stored and not d.endpoints and d is not wanted[0])
    return [*writes, *(Delete(ENDPOINT_SLICES, stored, if_unchanged=True) for stored in emptied)]


def _still_belonging(draft: _Draft, members: Mapping[str, Member], housed: set[str]) -> Iterator[Obj]:
    for name in map(pod_name_of, draft.endpoints):
        member = members.get(name)
        if member and member.ports == draft.ports and name not in housed:
            housed.add(name)
            yield member.endpoint


def _house(drafts: list[_Draft], ports: tuple[Port, ...], endpoints: list[Obj]) -> None:
    fitting = [d for d in drafts if not d.endpoints or (d.ports == ports and len(d.endpoints) < SLICE_SIZE)]
    fitting.sort(key=lambda draft: (draft.changed, len(draft.endpoints)))
    while endpoints:
        if not fitting:
            drafts.append(_Draft(None, ports, []))
        draft = fitting.pop() if fitting else drafts[-1]
        room = SLICE_SIZE - len(draft.endpoints)
        draft.ports, draft.endpoints, draft.changed = ports, [*draft.endpoints, *endpoints[:room]], True
        endpoints = endpoints[room:]


def plan_mirror(service: Obj | None, endpoints: Obj | None, slices: Sequence[Obj]) -> list[Action]:
    """Slices that say what the hand-written Endpoints of a Service without a selector say."""
    if service is None or endpoints is None or not _is_mirrored(service, endpoints):
        return [Delete(ENDPOINT_SLICES, stored) for stored in slices]
    labels = {**labels_of(endpoints), SERVICE_NAME: name_of(service), MANAGED_BY: FROM_ENDPOINTS}
    if is_headless(service):
        labels[HEADLESS] = ""
    annotations = {key: value for key, value in annotations_of(endpoints).items() if key != LAST_APPLIED}
    metadata = {"labels": labels, "annotations": annotations, "ownerReferences": [owner_reference(endpoints)]}
    spare, missing = list(slices), []
    for content in _mirrored_contents(endpoints):
        twin = next((s for s in spare if _has(s, content) and _has(s["metadata"], metadata)), None)
        if twin:
            spare.remove(twin)
        else:
            missing.append(content)
    actions = []
    for content in missing:
        reused = next((s for s in spare if s["addressType"] == content["addressType"]), None)
        if reused:
            spare.remove(reused)
        actions.append(_write(service, reused, metadata, content))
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
            yield _content(family, ports, listed[start : start + SLICE_SIZE])


def _content(family: str, ports: Iterable[Port], endpoints: list[Obj]) -> Obj:
    return {"addressType": family, "ports": [port.as_json() for port in ports], "endpoints": endpoints}


def _has(stored: Obj, fields: Mapping[str, Any]) -> bool:
    """The server drops empty values, so empty equals absent."""
    return all((stored.get(field) or None) == (value or None) for field, value in fields.items())


def _write(service: Obj, stored: Obj | None, metadata: Obj, content: Obj) -> Action:
    if stored is not None:
        return Update(ENDPOINT_SLICES, {**stored, **content, "metadata": {**stored["metadata"], **metadata}})
    metadata = {"generateName": f"{name_of(service)}-", "namespace": namespace_of(service), **metadata}
    kind = {"apiVersion": ENDPOINT_SLICES.api_version, "kind": ENDPOINT_SLICES.kind}
    return Create(ENDPOINT_SLICES, {**kind, "metadata": metadata, **content})
