"""Sets the fields that the server owns, as upstream's BeforeCreate and BeforeUpdate do.

What is particular to a kind is in its own `strategy.py`, under `covey.api.kinds`.
"""

from covey.api.kinds.loader import strategy_of
from covey.api.kinds.namespace.strategy import with_spec_finalizers
from covey.api.objects import Obj, format_time, is_same, with_metadata
from covey.api.resources import Resource

_SERVER_OWNED = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)


def before_create(resource: Resource, obj: Obj, uid: str, now: float) -> Obj:
    """Returns a new object with its UID, creation time, generation and initial status."""
    meta = {name: value for name, value in obj["metadata"].items() if name not in _SERVER_OWNED}
    meta["uid"], meta["creationTimestamp"] = uid, format_time(now)
    if resource.custom is not None or resource.has_generation:
        meta["generation"] = 1
    obj = {**obj, "metadata": meta}
    if resource.custom is not None:
        return _with_field(obj, "status", None) if "status" in resource.subresources else obj
    strategy = strategy_of(resource)
    if "status" in resource.subresources:
        obj["status"] = obj.get("status", {}) if strategy.keeps_status_on_create else strategy.initial_status
    return strategy.prepare_for_create(obj)


def before_update(resource: Resource, old: Obj, proposed: Obj, subresource: str) -> Obj:
    """Returns what a write to this subresource may change from `proposed`, and the rest from `old`."""
    if subresource == "status":
        new = _with_field(
            old, "status", proposed.get("status") if resource.custom else proposed.get("status") or {}
        )
        if resource.custom is not None:
            return new
        new = strategy_of(resource).prepare_for_status_update(new, old)
        return _with_metadata_of(new, proposed, ("labels", "annotations", "finalizers"))
    if subresource == "finalize":
        return with_spec_finalizers(old, proposed)
    if subresource == "resize":
        from covey.apiserver.registry.pod_resize import with_resources_of

        return with_resources_of(old, proposed)
    if subresource == "ephemeralcontainers":
        from covey.api.kinds.pod.ephemeral_containers import with_ephemeral_containers_of

        return with_ephemeral_containers_of(old, proposed)
    new = _with_metadata_of(proposed, old, _SERVER_OWNED)
    if "status" in resource.subresources:
        new = _with_field(new, "status", old.get("status"))
    return strategy_of(resource).prepare_for_update(new, old)


def with_generation(resource: Resource, old: Obj, new: Obj) -> Obj:
    """Returns `new`, with its generation raised if its desired state has changed."""
    generation = old["metadata"].get("generation")
    if generation is None or is_same(_desired_state(resource, old), _desired_state(resource, new)):
        return new
    return with_metadata(new, generation=generation + 1)


def _desired_state(resource: Resource, obj: Obj) -> Obj:
    """Returns the fields whose change raises the generation."""
    skipped = ("metadata", "status") if "status" in resource.subresources else ("metadata",)
    desired = {name: value for name, value in obj.items() if name not in skipped}
    if field := strategy_of(resource).generation_metadata:
        desired["metadata"] = obj["metadata"].get(field)
    return desired


def _with_field(obj: Obj, name: str, value: object) -> Obj:
    if value is None:
        return {key: kept for key, kept in obj.items() if key != name}
    return {**obj, name: value}


def _with_metadata_of(obj: Obj, source: Obj, names: tuple[str, ...]) -> Obj:
    meta, theirs = dict(obj["metadata"]), source["metadata"]
    for name in names:
        if theirs.get(name) in (None, {}, []):
            meta.pop(name, None)
        else:
            meta[name] = theirs[name]
    return {**obj, "metadata": meta}
