"""Reads and writes `metadata.managedFields`, and updates it for writes other than apply. Upstream's
counterpart is `FieldManager.Update`."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from covey.api.objects import Obj, dig, format_time, is_same
from covey.api.resources import Resource
from covey.apiserver.patch.field_sets import (
    Comparison,
    FieldPath,
    compare,
    from_fields_v1,
    is_trackable,
    to_fields_v1,
)
from covey.apiserver.patch.json_values import refuse_deep_nesting
from covey.apiserver.patch.merge_schema import SCHEMALESS, merge_schema_of

APPLY, UPDATE = "Apply", "Update"
MAX_UPDATE_MANAGERS = 10
_SERVER_SET_METADATA = frozenset(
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
    """What identifies an entry of managedFields."""

    name: str
    operation: str
    subresource: str = ""


class VersionedSet(NamedTuple):
    """The fields that one manager owns, with the apiVersion and time of its last write."""

    paths: frozenset[FieldPath]
    api_version: str
    time: str


ManagedFields = dict[Manager, VersionedSet]


def track_update(
    resource: Resource, old: Obj | None, new: Obj, manager: str, subresource: str, now: float
) -> Obj:
    """Return `new` with `manager` as the only owner of the fields that it changed.

    As in Kubernetes, an existing object without managedFields stays untracked until it is applied, and a very
    large object loses its managedFields."""
    with refuse_deep_nesting():
        if not is_trackable(new, merge_schema_of(resource)):
            return with_managed_fields(new, {})
        owners = _managed_fields_before(old, new, subresource)
        if old is not None and not owners:
            return with_managed_fields(new, {})
        before = ownable_fields(resource, old or {}, subresource)
        after = ownable_fields(resource, new, subresource)
        change = compare(before, after, merge_schema_of(resource))
        owners = without_changed_fields(owners, change)
        if change.changed:
            writer = Manager(manager, UPDATE, subresource)
            paths = owners[writer].paths if writer in owners else frozenset()
            owners[writer] = VersionedSet(paths | change.changed, resource.api_version, format_time(now))
        return with_managed_fields(new, _cap_update_managers(owners))


def _managed_fields_before(old: Obj | None, new: Obj, subresource: str) -> ManagedFields:
    """The entries that an update starts from. A client may replace them, or clear them with `[]` or `[{}]`,
    except through a subresource."""
    if not subresource:
        entries = dig(new, "metadata", "managedFields")
        if entries in ([], [{}]):
            return {}
        is_replaced = entries != dig(old, "metadata", "managedFields")
        if is_replaced and _has_trackable_entries(new) and (sent := decode_managed_fields(new)):
            return sent
    return decode_managed_fields(old or {})


def _has_trackable_entries(obj: Obj) -> bool:
    entries = dig(obj, "metadata", "managedFields", default=())
    return is_trackable({str(number): entry for number, entry in enumerate(entries)}, SCHEMALESS)


def ownable_fields(resource: Resource, obj: Obj, subresource: str) -> Obj:
    """The part of `obj` that a write to `subresource` can own."""
    skipped = ["apiVersion", "kind"]
    if "status" in resource.subresources:
        skipped.append("spec" if subresource == "status" else "status")
    view = {name: value for name, value in obj.items() if name not in skipped}
    metadata = obj.get("metadata") or {}
    view["metadata"] = {name: value for name, value in metadata.items() if name not in _SERVER_SET_METADATA}
    return view


def without_changed_fields(owners: ManagedFields, change: Comparison) -> ManagedFields:
    """Take the changed and removed fields away from every manager."""
    lost = change.changed | change.removed
    return {manager: owned._replace(paths=owned.paths - lost) for manager, owned in owners.items()}


def _cap_update_managers(owners: ManagedFields) -> ManagedFields:
    """Merge the oldest Update entries into `ancient-changes`, like upstream's `capManagersManager`."""
    updaters = [manager for manager, owned in owners.items() if manager.operation == UPDATE and owned.paths]
    if len(updaters) <= MAX_UPDATE_MANAGERS:
        return owners
    ancient = Manager("ancient-changes", UPDATE)
    updaters.sort(key=lambda manager: (manager != ancient, owners[manager].time, manager))
    merged = [owners.pop(manager) for manager in updaters[: 1 - MAX_UPDATE_MANAGERS]]
    paths = frozenset[FieldPath]().union(*(owned.paths for owned in merged))
    return {**owners, ancient: merged[-1]._replace(paths=paths)}


def decode_managed_fields(obj: Obj) -> ManagedFields:
    """The object's managedFields. The result is empty if they are missing or malformed."""
    try:
        return dict(map(_decode_entry, dig(obj, "metadata", "managedFields", default=())))
    except (ValueError, KeyError, TypeError):
        return {}


def _decode_entry(entry: Any) -> tuple[Manager, VersionedSet]:
    if entry["operation"] not in (APPLY, UPDATE) or entry["fieldsType"] != "FieldsV1":
        raise ValueError("not an entry of managedFields")
    manager = Manager(entry.get("manager", ""), entry["operation"], entry.get("subresource", ""))
    paths = frozenset(from_fields_v1(entry.get("fieldsV1", {})))
    return manager, VersionedSet(paths, entry["apiVersion"], entry.get("time", ""))


def with_managed_fields(obj: Obj, owners: ManagedFields) -> Obj:
    metadata = {name: value for name, value in obj.get("metadata", {}).items() if name != "managedFields"}
    listed = sorted(owners.items(), key=lambda pair: (pair[0].operation, pair[1].time, pair[0]))
    if entries := [_encode_entry(manager, owned) for manager, owned in listed if owned.paths]:
        metadata["managedFields"] = entries
    return {**obj, "metadata": metadata}


# Objects made from one template have the same field sets, so they share one FieldsV1 tree in memory.
_shared_fields_v1 = lru_cache(maxsize=128)(to_fields_v1)
_MAX_SHARED_PATHS = 300


def _encode_entry(manager: Manager, owned: VersionedSet) -> Obj:
    encode = _shared_fields_v1 if len(owned.paths) <= _MAX_SHARED_PATHS else to_fields_v1
    entry = {
        "manager": manager.name,
        "operation": manager.operation,
        "apiVersion": owned.api_version,
        "time": owned.time,
        "fieldsType": "FieldsV1",
        "fieldsV1": encode(owned.paths),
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
    was, now = _without_times(before.get("managedFields", ())), _without_times(after.get("managedFields", ()))
    return len(was) == len(now) and all(entry in was for entry in now)


def _without_times(entries: Iterable[Obj]) -> list[Obj]:
    return [{**entry, "time": None} for entry in entries]
