"""Server-side apply: merge a manager's intent, drop what it no longer wants, and refuse conflicts."""

from collections.abc import Set
from typing import Any

import orjson

from covey.api.errors import BadRequest, Conflict, TooLarge
from covey.api.names import LAST_APPLIED
from covey.api.objects import Obj, dig, format_time, with_metadata
from covey.api.resources import Resource
from covey.api.validation.metadata import MAX_ANNOTATION_BYTES
from covey.apiserver.patch.field_sets import (
    MAX_FIELDS,
    MAX_PATH_BYTES,
    Path,
    describe,
    difference,
    is_trackable,
    parts,
)
from covey.apiserver.patch.json_values import bounded_depth, canonical, shown
from covey.apiserver.patch.managed_fields import (
    APPLY,
    UPDATE,
    Holding,
    Manager,
    Owners,
    ownable,
    owners_of,
    with_owners,
    without,
)
from covey.apiserver.patch.merge_schema import Shape, shape_of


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
    with bounded_depth():
        _check_envelope(resource, applied)
        shape, applier = shape_of(resource), Manager(manager, APPLY, subresource)
        if not is_trackable(applied, shape) or not is_trackable(live, shape):
            raise TooLarge(
                f"server-side apply takes at most {MAX_FIELDS} fields, whose paths total "
                f"{MAX_PATH_BYTES} bytes; create or update this object instead"
            )
        wanted = _stated_paths(ownable(resource, applied, subresource), shape) - {("f:metadata",)}
        owners = _owners_before(resource, live)
        previous = owners.pop(applier, Holding(frozenset(), "", ""))

        kept = wanted.union(*(held.paths for held in owners.values()))
        merged: Obj = _merge(live or {}, applied, shape)
        if abandoned := previous.paths - kept:
            merged = _Pruner(abandoned, kept).prune(merged, shape, ())

        before = ownable(resource, live or {}, subresource)
        change = difference(before, ownable(resource, merged, subresource), shape)
        if not force:
            excused = _client_side_paths(resource, live) if manager == "kubectl" else set()
            _refuse_conflicts(owners, change.changed - excused)

        steady = previous.paths == wanted and not change.changed and not change.removed
        owners = without(owners, change)
        time = previous.time if steady else format_time(now)
        owners[applier] = Holding(frozenset(wanted), resource.api_version, time)
        return with_owners(_with_last_applied(merged, applied) if manager == "kubectl" else merged, owners)


def _check_envelope(resource: Resource, applied: Any) -> None:
    if not isinstance(applied, dict):
        raise BadRequest("error decoding patch: an apply patch must be an object")
    for name, expected in (("apiVersion", resource.api_version), ("kind", resource.kind)):
        if applied.get(name) != expected:
            raise BadRequest(f'invalid object type: {name} is {shown(applied.get(name))}, not "{expected}"')
    if not isinstance(applied.get("metadata", {}), dict):
        raise BadRequest("metadata must be an object")
    if dig(applied, "metadata", "managedFields") is not None:
        raise BadRequest("metadata.managedFields must be nil")


def _owners_before(resource: Resource, live: Obj | None) -> Owners:
    if live is None:
        return {}
    if owners := owners_of(live):
        return owners
    everything = difference({"metadata": {}}, ownable(resource, live, ""), shape_of(resource)).changed
    return {Manager("before-first-apply", UPDATE): Holding(frozenset(everything), resource.api_version, "")}


def _stated_paths(value: Any, shape: Shape, path: Path = ()) -> set[Path]:
    """What applying `value` claims: its leaves, list items and map entries, but no struct on the way."""
    if not shape.divides(value):
        return {path}
    if isinstance(value, list):
        _check_items(value, shape, path)
    paths = {path} if value == {} else set()
    for step, (member, inner) in parts(value, shape).items():
        if isinstance(value, list) or step[2:] not in shape.fields:
            if shape.closed:
                raise _untyped((*path, step), "field not declared in schema")
            paths.add((*path, step))
        paths |= _stated_paths(member, inner, (*path, step))
    return paths


def _check_items(items: list[Any], shape: Shape, path: Path) -> None:
    seen = set()
    for number, item in enumerate(items):
        step = shape.step_to(item)
        if shape.keys and (step == "k:{}" or not isinstance(item, dict)):
            raise _untyped(path, f"element {number} omits its key fields ({', '.join(shape.keys)})")
        if step in seen:
            raise _untyped(path, f"duplicate entries for key {describe((step,))[:300]}")
        seen.add(step)


def _untyped(path: Path, problem: str) -> BadRequest:
    return BadRequest(f"failed to create typed patch object: {describe(path)[:500]}: {problem}")


def _merge(live: Any, applied: Any, shape: Shape) -> Any:
    if applied is None and live and shape.divides(live):
        return live
    if type(live) is not type(applied) or not shape.divides(applied):
        return applied
    if isinstance(applied, list):
        return _merge_items(live, applied, shape)
    return live | {name: _merge(live.get(name), value, shape.field(name)) for name, value in applied.items()}


def _merge_items(live: list[Any], applied: list[Any], shape: Shape) -> list[Any]:
    """Applied items keep their order, and the others their place among the items that were there."""
    wanted = {shape.step_to(item): item for item in applied}
    remaining = [(shape.step_to(item), item) for item in reversed(live)]
    present = dict(remaining)
    shared = [step for step in reversed(wanted) if step in present]
    merged = []
    for step, item in wanted.items():
        while remaining and [remaining[-1][0]] != shared[-1:]:
            passed, other = remaining.pop()
            if passed not in wanted:
                merged.append(other)
        merged.append(_merge(present.get(step), item, shape.item()))
        if step in present:
            shared.pop()
            del remaining[-1:]
    return merged + [item for step, item in reversed(remaining) if step not in wanted]


class _Pruner:
    """Removes what the applier has abandoned and nobody else owns."""

    def __init__(self, abandoned: Set[Path], kept: Set[Path]) -> None:
        self._abandoned = abandoned
        self._affected = _with_ancestors(abandoned)
        self._needed = _with_ancestors(kept)

    def prune(self, value: Any, shape: Shape, path: Path) -> Any:
        if not shape.divides(value):
            return value
        if isinstance(value, list):
            items = ((item, (*path, shape.step_to(item))) for item in value)
            return [self.prune(item, shape.item(), at) for item, at in items if at not in self._abandoned]
        pruned = {}
        for name, member in value.items():
            at, inner = (*path, f"f:{name}"), shape.field(name)
            if at in self._affected:
                member = self.prune(member, inner, at)
                if at not in self._needed and not _outlives_owners(member, inner, at):
                    continue
            pruned[name] = member
        return pruned


def _outlives_owners(rest: Any, shape: Shape, path: Path) -> bool:
    """A struct goes whole, defaults and all. What is left of a map, a list or a top-level field stays:
    covey's controllers write there without being tracked."""
    return bool(rest) and shape.divides(rest) and (len(path) == 1 or not shape.fields)


def _with_ancestors(paths: Set[Path]) -> set[Path]:
    found = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path[:-1]
    return found


def _refuse_conflicts(owners: Owners, changed: Set[Path]) -> None:
    contested = {
        _introduce(manager, held): sorted(map(describe, held.paths & changed))
        for manager, held in sorted(owners.items(), key=lambda pair: pair[0])
        if not held.paths.isdisjoint(changed)
    }
    causes = [
        {"reason": "FieldManagerConflict", "message": f"conflict with {who}", "field": field}
        for who, fields in contested.items()
        for field in fields
    ]
    if len(causes) == 1:
        message = f"Apply failed with 1 conflict: {causes[0]['message']}: {causes[0]['field']}"
        raise Conflict(message, {"causes": causes})
    if causes:
        lists = ("\n- ".join((f"conflicts with {who}:", *fields)) for who, fields in contested.items())
        raise Conflict(f"Apply failed with {len(causes)} conflicts: " + "\n".join(lists), {"causes": causes})


def _introduce(manager: Manager, held: Holding) -> str:
    through = f" with subresource {canonical(manager.subresource)}" if manager.subresource else ""
    using = f" using {held.api_version}" if manager.operation == UPDATE else ""
    return f"{canonical(manager.name)}{through}{using}"


def _client_side_paths(resource: Resource, live: Obj | None) -> set[Path]:
    """What `kubectl apply` last set without `--server-side` and nobody has changed since. kubectl may
    take these over without a conflict."""
    try:
        last = orjson.loads(dig(live, "metadata", "annotations", LAST_APPLIED, default=""))
        _check_envelope(resource, last)
        last, shape = ownable(resource, last, ""), shape_of(resource)
        if not is_trackable(last, shape):
            return set()
        since = difference(last, ownable(resource, live or {}, ""), shape)
        return _stated_paths(last, shape) - since.changed - since.removed
    except (orjson.JSONDecodeError, BadRequest):
        return set()


def _with_last_applied(merged: Obj, applied: Obj) -> Obj:
    """Keeps an existing annotation current, so that kubectl can go back to client-side apply."""
    annotations, stated = dig(merged, "metadata", "annotations"), dig(applied, "metadata", "annotations")
    if not isinstance(annotations, dict) or not annotations.get(LAST_APPLIED):
        return merged
    if isinstance(stated, dict):
        applied = with_metadata(applied, annotations=_less_last_applied(stated))
    updated = {**annotations, LAST_APPLIED: f"{canonical(applied)}\n"}
    size = sum(len(f"{name}{value}".encode()) for name, value in updated.items())
    fits = size <= MAX_ANNOTATION_BYTES
    return with_metadata(merged, annotations=updated if fits else _less_last_applied(annotations))


def _less_last_applied(annotations: Obj) -> Obj:
    return {name: value for name, value in annotations.items() if name != LAST_APPLIED}
