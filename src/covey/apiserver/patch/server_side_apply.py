"""Server-side apply: merges the applied configuration, prunes the fields that its manager no longer sets, and
reports conflicts. Upstream's counterpart is structured-merge-diff's `Updater.Apply`."""

from collections.abc import Set
from typing import Any

import orjson

from covey.api.crds import keeps_its_spec
from covey.api.errors import BadRequest, Conflict, TooLarge
from covey.api.objects import Obj, dig, format_time, with_metadata
from covey.api.resources import CRDS, Resource
from covey.api.validation.metadata import MAX_ANNOTATION_BYTES
from covey.api.well_known import LAST_APPLIED
from covey.apiserver.patch.field_sets import (
    MAX_FIELDS,
    MAX_PATH_BYTES,
    FieldPath,
    children,
    compare,
    format_path,
    is_trackable,
)
from covey.apiserver.patch.json_values import abbreviated, canonical_json, refuse_deep_nesting
from covey.apiserver.patch.managed_fields import (
    APPLY,
    UPDATE,
    ManagedFields,
    Manager,
    VersionedSet,
    decode_managed_fields,
    ownable_fields,
    with_managed_fields,
    without_changed_fields,
)
from covey.apiserver.patch.merge_schema import MergeSchema, merge_schema_of


def server_side_apply(
    resource: Resource,
    live: Obj | None,
    applied: Obj,
    manager: str,
    force: bool,
    subresource: str,
    now: float,
) -> Obj:
    """The object to store, managedFields included. It is not yet checked against its schema."""
    with refuse_deep_nesting():
        _check_applied_object(resource, applied)
        schema, applier = merge_schema_of(resource), Manager(manager, APPLY, subresource)
        if not is_trackable(applied, schema) or not is_trackable(live, schema):
            raise TooLarge(
                f"server-side apply takes at most {MAX_FIELDS} fields, whose paths total "
                f"{MAX_PATH_BYTES} bytes; create or update this object instead"
            )
        wanted = _applied_paths(ownable_fields(resource, applied, subresource), schema) - {("f:metadata",)}
        owners = _managed_fields_before(resource, live)
        previous = owners.pop(applier, VersionedSet(frozenset(), "", ""))

        kept = wanted.union(*(owned.paths for owned in owners.values()))
        merged: Obj = _merge(live or {}, applied, schema)
        if released := previous.paths - kept:
            merged = _Pruner(released, kept).prune(merged, schema, ())

        before = ownable_fields(resource, live or {}, subresource)
        change = compare(before, ownable_fields(resource, merged, subresource), schema)
        if not force and not (live and resource == CRDS and keeps_its_spec(live)):
            client_side = _client_side_paths(resource, live) if manager == "kubectl" else set()
            _refuse_conflicts(owners, change.changed - client_side)

        unchanged = previous.paths == wanted and not change.changed and not change.removed
        owners = without_changed_fields(owners, change)
        time = previous.time if unchanged else format_time(now)
        owners[applier] = VersionedSet(frozenset(wanted), resource.api_version, time)
        return with_managed_fields(
            _with_last_applied(merged, applied) if manager == "kubectl" else merged, owners
        )


def _check_applied_object(resource: Resource, applied: Any) -> None:
    if not isinstance(applied, dict):
        raise BadRequest("error decoding patch: an apply patch must be an object")
    for name, expected in (("apiVersion", resource.api_version), ("kind", resource.kind)):
        if applied.get(name) != expected:
            raise BadRequest(
                f'invalid object type: {name} is {abbreviated(applied.get(name))}, not "{expected}"'
            )
    if not isinstance(applied.get("metadata", {}), dict):
        raise BadRequest("metadata must be an object")
    if dig(applied, "metadata", "managedFields") is not None:
        raise BadRequest("metadata.managedFields must be nil")


def _managed_fields_before(resource: Resource, live: Obj | None) -> ManagedFields:
    """The live object's managedFields. If it has none, `before-first-apply` owns every field."""
    if live is None:
        return {}
    if owners := decode_managed_fields(live):
        return owners
    everything = compare(
        {"metadata": {}}, ownable_fields(resource, live, ""), merge_schema_of(resource)
    ).changed
    return {
        Manager("before-first-apply", UPDATE): VersionedSet(frozenset(everything), resource.api_version, "")
    }


def _applied_paths(value: Any, schema: MergeSchema, path: FieldPath = ()) -> set[FieldPath]:
    """The fields that applying `value` owns: its leaves, list items and map entries, but not the structs that
    contain them."""
    if not schema.is_granular(value):
        return {path}
    if isinstance(value, list):
        _check_items(value, schema, path)
    paths = {path} if value == {} else set()
    for element, (member, inner) in children(value, schema).items():
        if isinstance(value, list) or element[2:] not in schema.fields:
            if schema.closed:
                raise _typed_patch_error((*path, element), "field not declared in schema")
            paths.add((*path, element))
        paths |= _applied_paths(member, inner, (*path, element))
    return paths


def _check_items(items: list[Any], schema: MergeSchema, path: FieldPath) -> None:
    seen = set()
    for number, item in enumerate(items):
        element = schema.path_element_of(item)
        if schema.keys and (element == "k:{}" or not isinstance(item, dict)):
            raise _typed_patch_error(
                path, f"element {number} omits its key fields ({', '.join(schema.keys)})"
            )
        if element in seen:
            raise _typed_patch_error(path, f"duplicate entries for key {format_path((element,))[:300]}")
        seen.add(element)


def _typed_patch_error(path: FieldPath, problem: str) -> BadRequest:
    return BadRequest(f"failed to create typed patch object: {format_path(path)[:500]}: {problem}")


def _merge(live: Any, applied: Any, schema: MergeSchema) -> Any:
    if applied is None and live and schema.is_granular(live):
        return live
    if type(live) is not type(applied) or not schema.is_granular(applied):
        return applied
    if isinstance(applied, list):
        return _merge_items(live, applied, schema)
    return live | {name: _merge(live.get(name), value, schema.field(name)) for name, value in applied.items()}


def _merge_items(live: list[Any], applied: list[Any], schema: MergeSchema) -> list[Any]:
    """Merge an associative list. Applied items keep their order, and the others keep their place among the
    live items."""
    wanted = {schema.path_element_of(item): item for item in applied}
    remaining = [(schema.path_element_of(item), item) for item in reversed(live)]
    present = dict(remaining)
    shared = [element for element in reversed(wanted) if element in present]
    merged = []
    for element, item in wanted.items():
        while remaining and [remaining[-1][0]] != shared[-1:]:
            passed, other = remaining.pop()
            if passed not in wanted:
                merged.append(other)
        merged.append(_merge(present.get(element), item, schema.item()))
        if element in present:
            shared.pop()
            del remaining[-1:]
    return merged + [item for element, item in reversed(remaining) if element not in wanted]


class _Pruner:
    """Removes the fields that the applier no longer sets and no other manager owns."""

    def __init__(self, released: Set[FieldPath], kept: Set[FieldPath]) -> None:
        self._released = released
        self._affected = _with_ancestors(released)
        self._needed = _with_ancestors(kept)

    def prune(self, value: Any, schema: MergeSchema, path: FieldPath) -> Any:
        if not schema.is_granular(value):
            return value
        if isinstance(value, list):
            items = ((item, (*path, schema.path_element_of(item))) for item in value)
            return [self.prune(item, schema.item(), at) for item, at in items if at not in self._released]
        pruned = {}
        for name, member in value.items():
            at, inner = (*path, f"f:{name}"), schema.field(name)
            if at in self._affected:
                member = self.prune(member, inner, at)
                if at not in self._needed and not _is_kept_without_owner(member, inner, at):
                    continue
            pruned[name] = member
        return pruned


def _is_kept_without_owner(rest: Any, schema: MergeSchema, path: FieldPath) -> bool:
    """Whether what remains of a pruned value stays. A struct is removed whole, with its defaults. A map, a
    list or a top-level field stays, because covey's controllers write there without a field manager."""
    return bool(rest) and schema.is_granular(rest) and (len(path) == 1 or not schema.fields)


def _with_ancestors(paths: Set[FieldPath]) -> set[FieldPath]:
    found = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path[:-1]
    return found


def _refuse_conflicts(owners: ManagedFields, changed: Set[FieldPath]) -> None:
    conflicts = {
        _describe_manager(manager, owned): sorted(map(format_path, owned.paths & changed))
        for manager, owned in sorted(owners.items(), key=lambda pair: pair[0])
        if not owned.paths.isdisjoint(changed)
    }
    causes = [
        {"reason": "FieldManagerConflict", "message": f"conflict with {who}", "field": field}
        for who, fields in conflicts.items()
        for field in fields
    ]
    if len(causes) == 1:
        message = f"Apply failed with 1 conflict: {causes[0]['message']}: {causes[0]['field']}"
        raise Conflict(message, {"causes": causes})
    if causes:
        lists = ("\n- ".join((f"conflicts with {who}:", *fields)) for who, fields in conflicts.items())
        raise Conflict(f"Apply failed with {len(causes)} conflicts: " + "\n".join(lists), {"causes": causes})


def _describe_manager(manager: Manager, owned: VersionedSet) -> str:
    through = f" with subresource {canonical_json(manager.subresource)}" if manager.subresource else ""
    using = f" using {owned.api_version}" if manager.operation == UPDATE else ""
    return f"{canonical_json(manager.name)}{through}{using}"


def _client_side_paths(resource: Resource, live: Obj | None) -> set[FieldPath]:
    """What `kubectl apply` last set without `--server-side` and nobody has changed since. kubectl may
    take these over without a conflict."""
    try:
        last = orjson.loads(dig(live, "metadata", "annotations", LAST_APPLIED, default=""))
        _check_applied_object(resource, last)
        last, schema = ownable_fields(resource, last, ""), merge_schema_of(resource)
        if not is_trackable(last, schema):
            return set()
        since = compare(last, ownable_fields(resource, live or {}, ""), schema)
        return _applied_paths(last, schema) - since.changed - since.removed
    except (orjson.JSONDecodeError, BadRequest):
        return set()


def _with_last_applied(merged: Obj, applied: Obj) -> Obj:
    """Keeps an existing annotation current, so that kubectl can go back to client-side apply."""
    annotations, stated = dig(merged, "metadata", "annotations"), dig(applied, "metadata", "annotations")
    if not isinstance(annotations, dict) or not annotations.get(LAST_APPLIED):
        return merged
    if isinstance(stated, dict):
        applied = with_metadata(applied, annotations=_without_last_applied(stated))
    updated = {**annotations, LAST_APPLIED: f"{canonical_json(applied)}\n"}
    size = sum(len(f"{name}{value}".encode()) for name, value in updated.items())
    fits = size <= MAX_ANNOTATION_BYTES
    return with_metadata(merged, annotations=updated if fits else _without_last_applied(annotations))


def _without_last_applied(annotations: Obj) -> Obj:
    return {name: value for name, value in annotations.items() if name != LAST_APPLIED}
