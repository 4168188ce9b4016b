"""Distributes a Service's endpoints over EndpointSlices, as upstream's EndpointSlice reconciler does."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from covey.api.endpointslices import endpoints_of, pod_name_of
from covey.api.objects import Obj, name_of, namespace_of, owner_reference
from covey.api.resources import ENDPOINT_SLICES
from covey.api.services import Port, read_ports
from covey.api.well_known import SERVICE_NAME
from covey.controllers.endpoints.endpoints import PodEndpoint, inherited_labels
from covey.reconcile.actions import Action, Create, Delete, Update

SLICE_SIZE = 100
MANAGED_BY = "endpointslice.kubernetes.io/managed-by"
FROM_PODS = "endpointslice-controller.k8s.io"


@dataclass(slots=True)
class _Slice:
    stored: Obj | None
    ports: tuple[Port, ...]
    endpoints: list[Obj]
    changed: bool = False


def plan_slices(
    service: Obj,
    slices: Sequence[Obj],
    entries: Mapping[str, PodEndpoint],
    changed: Collection[str],
    affected_slices: Collection[str],
) -> list[Action]:
    """Updates the pods named in `changed`, reading only `affected_slices`, which list them.

    A pod stays in its slice. A new one goes to a slice that is being written anyway, else to the fullest
    with room, else to a new one. A Service without pods keeps one empty slice.
    """
    all_slices = [_Slice(stored, read_ports(stored), endpoints_of(stored)) for stored in slices]
    placed: set[str] = set()
    for slice_ in all_slices:
        if slice_.stored and name_of(slice_.stored) in affected_slices:
            kept = list(_kept_endpoints(slice_, entries, placed))
            slice_.changed, slice_.endpoints = kept != slice_.endpoints, kept
    unplaced: dict[tuple[Port, ...], list[Obj]] = {}
    for name in sorted(name for name in changed if name in entries and name not in placed):
        unplaced.setdefault(entries[name].ports, []).append(entries[name].endpoint)
    for ports, endpoints in unplaced.items():
        _fill_slices(all_slices, ports, endpoints)
    wanted = [slice_ for slice_ in all_slices if slice_.endpoints]
    if not wanted:
        wanted = all_slices[:1] or [_Slice(None, (), [])]
        wanted[0].changed |= bool(wanted[0].ports)
        wanted[0].ports = ()
    labels = {**inherited_labels(service), SERVICE_NAME: name_of(service), MANAGED_BY: FROM_PODS}
    metadata = {"labels": labels, "ownerReferences": [owner_reference(service)]}
    writes = [
        write_slice(service, slice_.stored, metadata, slice_content("IPv4", slice_.ports, slice_.endpoints))
        for slice_ in wanted
        if slice_.changed or slice_.stored is None or not has_fields(slice_.stored["metadata"], metadata)
    ]
    emptied = (d.stored for d in all_slices if d.stored and not d.endpoints and d is not wanted[0])
    return [*writes, *(Delete(ENDPOINT_SLICES, stored, if_unchanged=True) for stored in emptied)]


def _kept_endpoints(slice_: _Slice, entries: Mapping[str, PodEndpoint], placed: set[str]) -> Iterator[Obj]:
    for name in map(pod_name_of, slice_.endpoints):
        entry = entries.get(name)
        if entry and entry.ports == slice_.ports and name not in placed:
            placed.add(name)
            yield entry.endpoint


def _fill_slices(all_slices: list[_Slice], ports: tuple[Port, ...], endpoints: list[Obj]) -> None:
    fitting = [
        d for d in all_slices if not d.endpoints or (d.ports == ports and len(d.endpoints) < SLICE_SIZE)
    ]
    fitting.sort(key=lambda slice_: (slice_.changed, len(slice_.endpoints)))
    while endpoints:
        if not fitting:
            all_slices.append(_Slice(None, ports, []))
        slice_ = fitting.pop() if fitting else all_slices[-1]
        room = SLICE_SIZE - len(slice_.endpoints)
        slice_.ports, slice_.endpoints, slice_.changed = ports, [*slice_.endpoints, *endpoints[:room]], True
        endpoints = endpoints[room:]


def slice_content(family: str, ports: Iterable[Port], endpoints: list[Obj]) -> Obj:
    return {"addressType": family, "ports": [port.as_json() for port in ports], "endpoints": endpoints}


def has_fields(stored: Obj, fields: Mapping[str, Any]) -> bool:
    """Whether the stored object has these values. The server drops empty ones, so empty equals absent."""
    return all((stored.get(field) or None) == (value or None) for field, value in fields.items())


def write_slice(service: Obj, stored: Obj | None, metadata: Obj, content: Obj) -> Action:
    if stored is not None:
        return Update(ENDPOINT_SLICES, {**stored, **content, "metadata": {**stored["metadata"], **metadata}})
    metadata = {"generateName": f"{name_of(service)}-", "namespace": namespace_of(service), **metadata}
    kind = {"apiVersion": ENDPOINT_SLICES.api_version, "kind": ENDPOINT_SLICES.kind}
    return Create(ENDPOINT_SLICES, {**kind, "metadata": metadata, **content})
