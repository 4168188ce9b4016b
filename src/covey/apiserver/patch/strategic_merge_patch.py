"""Strategic merge patch: a merge patch whose lists merge by key, and which has `$` directives. Upstream's
counterpart is apimachinery's `strategicpatch`."""

from collections import Counter
from typing import Any

from covey.api.errors import BadRequest
from covey.api.objects import Obj
from covey.apiserver.patch.json_values import abbreviated, canonical_json
from covey.apiserver.patch.merge_schema import MergeSchema

MAX_REPEATS = 32
_PATCH = "$patch"
_RETAIN = "$retainKeys"
_ORDER = "$setElementOrder/"
_DELETE = "$deleteFromPrimitiveList/"


def strategic_merge_patch(live: Any, patch: Obj, schema: MergeSchema, path: str = "") -> Obj:
    directive = patch.get(_PATCH)
    if directive == "delete":
        return {}
    if directive not in (None, "replace"):
        raise _patch_error(path, f"unknown patch type: {abbreviated(directive)}")
    before = live if isinstance(live, dict) and directive is None else {}
    merged = _apply_retain_keys(before, patch, path)
    for name, value in patch.items():
        if name in (_PATCH, _RETAIN) or name.startswith((_ORDER, _DELETE)):
            continue
        if value is None or (name not in merged and _is_delete_directive(value)):
            merged.pop(name, None)
        else:
            merged[name] = _merge(merged.get(name), value, schema.field(name), f"{path}.{name[:100]}")
    for name, value in patch.items():
        if name.startswith((_ORDER, _DELETE)):
            _apply_list_directive(before, merged, name, value, schema, path)
    return merged


def _patch_error(path: str, problem: str) -> BadRequest:
    return BadRequest(f"invalid strategic merge patch at {path[:300] or '.'}: {problem}")


def _is_delete_directive(value: Any) -> bool:
    return isinstance(value, dict) and value.get(_PATCH) == "delete"


def _apply_retain_keys(live: Obj, patch: Obj, path: str) -> Obj:
    if _RETAIN not in patch:
        return dict(live)
    names = patch[_RETAIN]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _patch_error(path, f"{_RETAIN} must be a list of field names")
    kept = set(names)
    for name, value in patch.items():
        if value is not None and name not in kept and not name.startswith("$"):
            raise _patch_error(path, f"{_RETAIN} does not list {abbreviated(name)}, which the patch sets")
    return {name: value for name, value in live.items() if name in kept}


def _merge(live: Any, patch: Any, schema: MergeSchema, path: str) -> Any:
    if isinstance(patch, dict):
        return strategic_merge_patch(
            None if "replace" in schema.patch_strategies else live, patch, schema, path
        )
    if not isinstance(patch, list):
        return patch
    if "merge" not in schema.patch_strategies or not isinstance(live, list):
        return _replacement_list(patch, schema, path)
    if any(isinstance(item, dict) and item.get(_PATCH) == "replace" for item in patch):
        return _replacement_list(patch, schema, path)
    return _merge_list(live, patch, schema, path)


def _replacement_list(patch: list[Any], schema: MergeSchema, path: str) -> list[Any]:
    """The patch's list without its directives, for a list that is replaced and not merged."""
    plain = (item for item in patch if not (isinstance(item, dict) and _PATCH in item))
    return [_merge(None, item, schema.item(), path) for item in plain]


def _merge_key(item: Any, schema: MergeSchema, path: str) -> str:
    if schema.patch_key is None:
        return canonical_json(item)
    if not isinstance(item, dict) or schema.patch_key not in item:
        raise _patch_error(
            path, f"{abbreviated(item)} does not contain declared merge key: {schema.patch_key}"
        )
    return canonical_json(item[schema.patch_key])


def _live_merge_key(item: Any, schema: MergeSchema) -> str:
    return canonical_json(item.get(schema.patch_key) if schema.patch_key and isinstance(item, dict) else item)


def _merge_list(live: list[Any], patch: list[Any], schema: MergeSchema, path: str) -> list[Any]:
    deleted = {_merge_key(item, schema, path) for item in patch if _is_delete_directive(item)}
    kept = [item for item in live if _live_merge_key(item, schema) not in deleted]
    merged, positions, order = list(kept), _positions(kept, schema), Counter[str]()
    for item in patch:
        if _is_delete_directive(item):
            continue
        key = _merge_key(item, schema, path)
        order[key] += 1
        if order[key] > MAX_REPEATS:  # Each costs a pass over the item.
            raise _patch_error(path, f"{key[:100]} appears more than {MAX_REPEATS} times")
        position = positions.setdefault(key, len(merged))
        if position == len(merged):
            merged.append(None)
        merged[position] = _merge(merged[position], item, schema.item(), f"{path}[{key[:100]}]")
    return _apply_element_order(merged, list(order), kept, schema)


def _positions(items: list[Any], schema: MergeSchema) -> dict[str, int]:
    """The position at which each merge key first appears."""
    return {_live_merge_key(item, schema): position for position, item in reversed(list(enumerate(items)))}


def _apply_element_order(
    items: list[Any], order: list[str], live: list[Any], schema: MergeSchema
) -> list[Any]:
    """Sort the items that `order` names. Any other item precedes a named one only if it did in `live`."""
    wanted = {key: position for position, key in reversed(list(enumerate(order)))}
    was = _positions(live, schema)
    entries = [(_live_merge_key(item, schema), item) for item in items]
    named = sorted((entry for entry in entries if entry[0] in wanted), key=lambda entry: wanted[entry[0]])
    others = [entry for entry in reversed(entries) if entry[0] not in wanted]
    result = []
    for key, item in named:
        while others and was.get(others[-1][0], len(live)) < was.get(key, -1):
            result.append(others.pop()[1])
        result.append(item)
    return result + [item for _, item in reversed(others)]


def _apply_list_directive(
    live: Obj, merged: Obj, name: str, value: Any, schema: MergeSchema, path: str
) -> None:
    field = name.partition("/")[2]
    items, schema, path = merged.get(field), schema.field(field), f"{path}.{name}"
    if not isinstance(value, list):
        raise _patch_error(path, "this directive takes a list")
    if not isinstance(items, list):
        return
    if name.startswith(_DELETE):
        unwanted = set(map(canonical_json, value))
        merged[field] = [item for item in items if canonical_json(item) not in unwanted]
    else:
        before = live[field] if isinstance(live.get(field), list) else []
        merged[field] = _apply_element_order(
            items, [_merge_key(item, schema, path) for item in value], before, schema
        )
