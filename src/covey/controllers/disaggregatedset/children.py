"""Builds the objects that a DisaggregatedSet owns: LeaderWorkerSets, their Services, and scalers."""

from covey.api.kinds.disaggregatedset.roles import (
    POD_TEMPLATES,
    REVISION,
    ROLE,
    SERVICE_SUFFIX,
    SET_NAME,
    SLICE,
    allowance,
    lws_name,
    scaler_name,
)
from covey.api.objects import Obj, clone, dig, name_of, namespace_of, owner_reference, without_nulls
from covey.api.resources import LEADER_WORKER_SETS, ROLE_SCALERS, SERVICES, Resource

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def build_lws(owner: Obj, slice_index: int, revision: str, role: Obj, replicas: int) -> Obj:
    name, labels = name_of(owner), _labels(owner, slice_index, revision, role["name"])
    labels["app"] = f"{name}-{slice_index}-{role['name']}"
    spec = {**without_nulls(clone(role["spec"])), "replicas": replicas}
    if _allows_no_step(spec):
        del spec["rolloutStrategy"]
    group = spec["leaderWorkerTemplate"]
    for template in (group[field] for field in POD_TEMPLATES if field in group):
        template.setdefault("metadata", {}).setdefault("labels", {}).update(labels)
        _add_placement(template.setdefault("spec", {}), owner, slice_index)
    labels = {**dig(role, "metadata", "labels", default={}), **labels}
    lws = _child(LEADER_WORKER_SETS, owner, lws_name(name, slice_index, revision, role["name"]), labels, spec)
    if annotations := dig(role, "metadata", "annotations"):
        lws["metadata"]["annotations"] = annotations
    return lws


def _allows_no_step(spec: Obj) -> bool:
    """A LeaderWorkerSet with such limits is refused at one group. It never rolls itself, so it needs none."""
    rolling = dig(spec, "rolloutStrategy", "rollingUpdateConfiguration")
    return rolling is not None and allowance(rolling, 1) == (0, 0)


def build_service(owner: Obj, slice_index: int, revision: str, role: str) -> Obj:
    """The headless Service, with no ports, by which a router finds one revision's ready pods in one role."""
    name = lws_name(name_of(owner), slice_index, revision, role) + SERVICE_SUFFIX
    labels = _labels(owner, slice_index, revision, role)
    return _child(SERVICES, owner, name, labels, {"clusterIP": "None", "selector": labels})


def build_scaler(owner: Obj, role: str, replicas: int) -> Obj:
    labels = {SET_NAME: name_of(owner), ROLE: role}
    return _child(ROLE_SCALERS, owner, scaler_name(name_of(owner), role), labels, {"replicas": replicas})


def _labels(owner: Obj, slice_index: int, revision: str, role: str) -> dict[str, str]:
    return {SET_NAME: name_of(owner), SLICE: str(slice_index), REVISION: revision, ROLE: role}


def _child(resource: Resource, owner: Obj, name: str, labels: Obj, spec: Obj) -> Obj:
    metadata = {
        "name": name,
        "namespace": namespace_of(owner),
        "labels": labels,
        "ownerReferences": [owner_reference(owner)],
    }
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec}


def _add_placement(pod_spec: Obj, owner: Obj, slice_index: int) -> None:
    """Draws the pod to its slice's topology domain, and keeps it from those of other slices."""
    policy = owner["spec"].get("placementPolicy") or {}
    if policy.get("type", "None") == "None":
        return

    def require(kind: str, *expressions: Obj) -> None:
        terms = pod_spec.setdefault("affinity", {}).setdefault(kind, {}).setdefault(_REQUIRED, [])
        terms.append(
            {"labelSelector": {"matchExpressions": [*expressions]}, "topologyKey": policy["topology"]}
        )

    def label(key: str, operator: str, value: str = "") -> Obj:
        return {"key": key, "operator": operator, **({"values": [value]} if value else {})}

    name, index, in_a_slice = name_of(owner), str(slice_index), label(SLICE, "Exists")
    ours = label(SET_NAME, "In", name)
    require("podAffinity", ours, label(SLICE, "In", index))
    # As upstream, a pod with no slice label is taken to be of slice 0.
    require("podAntiAffinity", ours, *([] if slice_index else [in_a_slice]), label(SLICE, "NotIn", index))
    if policy["type"] == "ExclusiveTopology":
        require("podAntiAffinity", label(SET_NAME, "Exists"), label(SET_NAME, "NotIn", name), in_a_slice)
