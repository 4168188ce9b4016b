"""`metadata.managedFields`: which manager owns which fields, and how plain writes change that."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from covey.api.objects import Obj, dig, format_time, is_same
from covey.api.resources import Resource
from covey.apiserver.patch.field_sets import (
    Difference,
    Path,
    difference,
    from_fields_v1,
    is_trackable,
    to_fields_v1,
)
from covey.apiserver.patch.json_values import bounded_depth
from covey.apiserver.patch.merge_schema import SCHEMALESS, shape_of

APPLY, UPDATE = "Apply", "Update"
MAX_UPDATERS = 10
_SERVER_SET = frozenset(
    (
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "selfLink",
        "managedFields",
    )
)


class Manager(NamedTuple):
    name: str
    operation: str
    subresource: str = ""


class Holding(NamedTuple):
    paths: frozenset[Path]
    api_version: str
    time: str


Owners = dict[Manager, Holding]


def track_update(
    resource: Resource, old: Obj | None, new: Obj, manager: str, subresource: str, now: float
) -> Obj:
    """`new`, with `manager` as the only owner of what it changed. As in Kubernetes, an existing
    object without managedFields stays untracked until someone applies it, and a huge one loses them."""
    with bounded_depth():
        if not is_trackable(new, shape_of(resource)):
            return with_owners(new, {})
        owners = _starting_owners(old, new, subresource)
        if old is not None and not owners:
            return with_owners(new, {})
        before, after = ownable(resource, old or {}, subresource), ownable(resource, new, subresource)
        change = difference(before, after, shape_of(resource))
        owners = without(owners, change)
        if change.changed:
            writer = Manager(manager, UPDATE, subresource)
            held = owners[writer].paths if writer in owners else frozenset()
            owners[writer] = Holding(held | change.changed, resource.api_version, format_time(now))
        return with_owners(new, _capped(owners))


def _starting_owners(old: Obj | None, new: Obj, subresource: str) -> Owners:
    """A client may rewrite managedFields, or clear them with `[]` or `[{}]`, except through a subresource."""
    if not subresource:
        if dig(new, "metadata", "managedFields") in ([], [{}]):
            return {}
        if _is_readable(new) and (sent := owners_of(new)):
            return sent
    return owners_of(old or {})


def _is_readable(obj: Obj) -> bool:
    entries = dig(obj, "metadata", "managedFields", default=())
    return is_trackable({str(number): entry for number, entry in enumerate(entries)}, SCHEMALESS)


def ownable(resource: Resource, obj: Obj, subresource: str) -> Obj:
    """The part of `obj` that a write to `subresource` can own."""
    skipped = ["apiVersion", "kind"]
    if "status" in resource.subresources:
        skipped.append("spec" if subresource == "status" else "status")
    view = {name: value for name, value in obj.items() if name not in skipped}
    metadata = obj.get("metadata") or {}
    view["metadata"] = {name: value for name, value in metadata.items() if name not in _SERVER_SET}
    return view


def without(owners: Owners, change: Difference) -> Owners:
    lost = change.changed | change.removed
    return {manager: held._replace(paths=held.paths - lost) for manager, held in owners.items()}


def _capped(owners: Owners) -> Owners:
    """The oldest updaters merge into one, so that the list cannot grow without end."""
    updaters = [manager for manager, held in owners.items() if manager.operation == UPDATE and held.paths]
    if len(updaters) <= MAX_UPDATERS:
        return owners
    ancient = Manager("ancient-changes", UPDATE)
    updaters.sort(key=lambda manager: (manager != ancient, owners[manager].time, manager))
    merged = [owners.pop(manager) for manager in updaters[: 1 - MAX_UPDATERS]]
    paths = frozenset[Path]().union(*(held.paths for held in merged))
    return {**owners, ancient: merged[-1]._replace(paths=paths)}


def owners_of(obj: Obj) -> Owners:
    """Empty where managedFields are missing or malformed."""
    try:
        return dict(map(_read_entry, dig(obj, "metadata", "managedFields", default=())))
    except (ValueError, KeyError, TypeError):
        return {}


def _read_entry(entry: Any) -> tuple[Manager, Holding]:
    if entry["operation"] not in (APPLY, UPDATE) or entry["fieldsType"] != "FieldsV1":
        raise ValueError("not an entry of managedFields")
    manager = Manager(entry.get("manager", ""), entry["operation"], entry.get("subresource", ""))
    paths = frozenset(from_fields_v1(entry.get("fieldsV1", {})))
    return manager, Holding(paths, entry["apiVersion"], entry.get("time", ""))


def with_owners(obj: Obj, owners: Owners) -> Obj:
    metadata = {name: value for name, value in obj.get("metadata", {}).items() if name != "managedFields"}
    listed = sorted(owners.items(), key=lambda pair: (pair[0].operation, pair[1].time, pair[0]))
    if entries := [_entry(manager, held) for manager, held in listed if held.paths]:
        metadata["managedFields"] = entries
    return {**obj, "metadata": metadata}


# Objects of one family own the same paths, so they share one tree in memory.
_shared_fields_v1 = lru_cache(maxsize=128)(to_fields_v1)
_MAX_SHARED_PATHS = 300


def _entry(manager: Manager, held: Holding) -> Obj:
    encode = _shared_fields_v1 if len(held.paths) <= _MAX_SHARED_PATHS else to_fields_v1
    entry = {
        "manager": manager.name,
        "operation": manager.operation,
        "apiVersion": held.api_version,
        "time": held.time,
        "fieldsType": "FieldsV1",
        "fieldsV1": encode(held.paths),
        "subresource": manager.subresource,
    }
    return {name: value for name, value in entry.items() if value}


def differs_only_in_times(old: Obj, new: Obj) -> bool:
    """Whether a write would change nothing but timestamps in managedFields, and so is no write.
    That happens when an apply spells a stored value another way, such as `cpu: 0.5` for `500m`."""
    if not is_same({**old, "metadata": None}, {**new, "metadata": None}):
        return False
    before, after = old["metadata"], new["metadata"]
    if {**before, "managedFields": None} != {**after, "managedFields": None}:
        return False
    was, now = _timeless(before.get("managedFields", ())), _timeless(after.get("managedFields", ()))
    return len(was) == len(now) and all(entry in was for entry in now)


def _timeless(entries: Iterable[Obj]) -> list[Obj]:
    return [{**entry, "time": None} for entry in entries]
