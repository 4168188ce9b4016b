"""Strategic merge patch: a merge patch whose lists merge by key, steered by `$` directives."""

from collections import Counter
from typing import Any

from covey.api.errors import BadRequest
from covey.api.objects import Obj
from covey.apiserver.patch.json_values import canonical, shown
from covey.apiserver.patch.merge_schema import Shape

MAX_REPEATS = 32
_PATCH = "$patch"
_RETAIN = "$retainKeys"
_ORDER = "$setElementOrder/"
_DELETE = "$deleteFromPrimitiveList/"


def strategic_patch(live: Any, patch: Obj, shape: Shape, path: str = "") -> Obj:
    directive = patch.get(_PATCH)
    if directive == "delete":
        return {}
    if directive not in (None, "replace"):
        raise _bad(path, f"unknown patch type: {shown(directive)}")
    before = live if isinstance(live, dict) and directive is None else {}
    merged = _retained(before, patch, path)
    for name, value in patch.items():
        if name in (_PATCH, _RETAIN) or name.startswith((_ORDER, _DELETE)):
            continue
        if value is None or (name not in merged and _deletes(value)):
            merged.pop(name, None)
        else:
            merged[name] = _merge(merged.get(name), value, shape.field(name), f"{path}.{name[:100]}")
    for name, value in patch.items():
        if name.startswith((_ORDER, _DELETE)):
            _follow_list_directive(before, merged, name, value, shape, path)
    return merged


def _bad(path: str, problem: str) -> BadRequest:
    return BadRequest(f"invalid strategic merge patch at {path[:300] or '.'}: {problem}")


def _deletes(value: Any) -> bool:
    return isinstance(value, dict) and value.get(_PATCH) == "delete"


def _retained(live: Obj, patch: Obj, path: str) -> Obj:
    if _RETAIN not in patch:
        return dict(live)
    names = patch[_RETAIN]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _bad(path, f"{_RETAIN} must be a list of field names")
    kept = set(names)
    for name, value in patch.items():
        if value is not None and name not in kept and not name.startswith("$"):
            raise _bad(path, f"{_RETAIN} does not list {shown(name)}, which the patch sets")
    return {name: value for name, value in live.items() if name in kept}


def _merge(live: Any, patch: Any, shape: Shape, path: str) -> Any:
    if isinstance(patch, dict):
        return strategic_patch(None if "replace" in shape.patch_strategies else live, patch, shape, path)
    if not isinstance(patch, list):
        return patch
    if "merge" not in shape.patch_strategies or not isinstance(live, list):
        return _fresh(patch, shape, path)
    if any(isinstance(item, dict) and item.get(_PATCH) == "replace" for item in patch):
        return _fresh(patch, shape, path)
    return _merge_list(live, patch, shape, path)


def _fresh(patch: list[Any], shape: Shape, path: str) -> list[Any]:
    """A list that merges with nothing, less its directives."""
    plain = (item for item in patch if not (isinstance(item, dict) and _PATCH in item))
    return [_merge(None, item, shape.item(), path) for item in plain]


def _identity(item: Any, shape: Shape, path: str) -> str:
    if shape.patch_key is None:
        return canonical(item)
    if not isinstance(item, dict) or shape.patch_key not in item:
        raise _bad(path, f"{shown(item)} does not contain declared merge key: {shape.patch_key}")
    return canonical(item[shape.patch_key])


def _live_identity(item: Any, shape: Shape) -> str:
    return canonical(item.get(shape.patch_key) if shape.patch_key and isinstance(item, dict) else item)


def _merge_list(live: list[Any], patch: list[Any], shape: Shape, path: str) -> list[Any]:
    deleted = {_identity(item, shape, path) for item in patch if _deletes(item)}
    kept = [item for item in live if _live_identity(item, shape) not in deleted]
    merged, places, order = list(kept), _places(kept, shape), Counter[str]()
    for item in patch:
        if _deletes(item):
            continue
        identity = _identity(item, shape, path)
        order[identity] += 1
        if order[identity] > MAX_REPEATS:  # Each costs a pass over the item.
            raise _bad(path, f"{identity[:100]} appears more than {MAX_REPEATS} times")
        place = places.setdefault(identity, len(merged))
        if place == len(merged):
            merged.append(None)
        merged[place] = _merge(merged[place], item, shape.item(), f"{path}[{identity[:100]}]")
    return _ordered(merged, list(order), kept, shape)


def _places(items: list[Any], shape: Shape) -> dict[str, int]:
    """Where each identity first appears."""
    return {_live_identity(item, shape): place for place, item in reversed(list(enumerate(items)))}


def _ordered(items: list[Any], order: list[str], live: list[Any], shape: Shape) -> list[Any]:
    """Items that `order` names follow it. Another goes before a named one only if it did in `live`."""
    wanted = {identity: place for place, identity in reversed(list(enumerate(order)))}
    was = _places(live, shape)
    entries = [(_live_identity(item, shape), item) for item in items]
    named = sorted((entry for entry in entries if entry[0] in wanted), key=lambda entry: wanted[entry[0]])
    others = [entry for entry in reversed(entries) if entry[0] not in wanted]
    result = []
    for identity, item in named:
        while others and was.get(others[-1][0], len(live)) < was.get(identity, -1):
            result.append(others.pop()[1])
        result.append(item)
    return result + [item for _, item in reversed(others)]


def _follow_list_directive(live: Obj, merged: Obj, name: str, value: Any, shape: Shape, path: str) -> None:
    field = name.partition("/")[2]
    items, shape, path = merged.get(field), shape.field(field), f"{path}.{name}"
    if not isinstance(value, list):
        raise _bad(path, "this directive takes a list")
    if not isinstance(items, list):
        return
    if name.startswith(_DELETE):
        unwanted = set(map(canonical, value))
        merged[field] = [item for item in items if canonical(item) not in unwanted]
    else:
        before = live[field] if isinstance(live.get(field), list) else []
        merged[field] = _ordered(items, [_identity(item, shape, path) for item in value], before, shape)
