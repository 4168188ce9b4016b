"""Sets of field paths, their FieldsV1 form, and the paths at which two objects differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from covey.api.objects import Obj, is_same
from covey.apiserver.patch.json_values import canonical
from covey.apiserver.patch.merge_schema import Shape

#: Steps as FieldsV1 writes them: `f:name` for a field, `k:{...}` or `v:...` for an item of a list.
Path = tuple[str, ...]

MAX_FIELDS = 30_000
MAX_PATH_BYTES = 3 << 20  # of all paths together
_ALWAYS_TRACKABLE_BYTES = 16 << 10

# Every built-in object has these, even an empty one, so no writer is their creator.
_ALWAYS_PRESENT = frozenset(
    f"f:{name}"
    for name in ("metadata", "spec", "status", "template", "jobTemplate", "strategy", "updateStrategy")
)


def parts(value: Any, shape: Shape) -> dict[str, tuple[Any, Shape]]:
    """The separately owned parts of `value`, by step."""
    if not shape.divides(value):
        return {}
    if isinstance(value, dict):
        return {f"f:{name}": (member, shape.field(name)) for name, member in value.items()}
    return {shape.step_to(item): (item, shape.item()) for item in value}


def is_trackable(value: Any, shape: Shape) -> bool:
    """Whether the paths of `value` are few and short enough to handle without stalling the server."""
    if len(orjson.dumps(value)) < _ALWAYS_TRACKABLE_BYTES:
        return True
    pending, count, total = [(value, shape, 0)], 0, 0
    while pending:
        value, shape, length = pending.pop()
        for step, (member, inner) in parts(value, shape).items():
            count, total = count + 1, total + length + len(step)
            if count > MAX_FIELDS or total > MAX_PATH_BYTES:
                return False
            pending.append((member, inner, length + len(step)))
    return True


@dataclass(slots=True)
class Difference:
    changed: set[Path] = field(default_factory=set)  # added or modified
    removed: set[Path] = field(default_factory=set)


def difference(old: Any, new: Any, shape: Shape) -> Difference:
    found = Difference()
    _compare(old, new, shape, (), found)
    return found


def _compare(old: Any, new: Any, shape: Shape, path: Path, found: Difference) -> None:
    if type(old) is not type(new) or not shape.divides(new):
        _collect(old, shape, path, found.removed)
        found.removed.discard(path)
        _collect(new, shape, path, found.changed)
        return
    before, after = parts(old, shape), parts(new, shape)
    for step, (value, inner) in after.items():
        if step not in before:
            _collect(value, inner, (*path, step), found.changed)
        elif not is_same(before[step][0], value):
            _compare(before[step][0], value, inner, (*path, step), found)
    for step in before.keys() - after.keys():
        _collect(*before[step], (*path, step), found.removed)


def _collect(value: Any, shape: Shape, path: Path, into: set[Path]) -> None:
    if not isinstance(value, dict | list):
        into.add(path)
        return
    implicit = shape.built_in and shape.closed and _ALWAYS_PRESENT.issuperset(path)
    if not implicit:
        into.add(path)
    for step, (member, inner) in parts(value, shape).items():
        _collect(member, inner, (*path, step), into)


def to_fields_v1(paths: Iterable[Path]) -> Obj:
    root: Obj = {}
    for path in sorted(paths):  # A path sorts before those below it.
        node, is_member = root, False
        for step in path:
            if is_member:
                node["."] = {}
            is_member = node.get(step) == {}
            node = node.setdefault(step, {})
    return root


def from_fields_v1(node: Any, path: Path = ()) -> Iterator[Path]:
    """Raises ValueError unless `node` is well formed."""
    if not isinstance(node, dict):
        raise ValueError("fieldsV1 must hold only objects")
    if path and (not node or "." in node):
        yield path
    for step, child in node.items():
        if step != ".":
            yield from from_fields_v1(child, (*path, _normal(step)))


def _normal(step: str) -> str:
    if step.startswith("f:"):
        return step
    value = orjson.loads(step[2:])  # Go escapes more characters than orjson does.
    if not step.startswith(("v:", "i:")) and not (step.startswith("k:") and isinstance(value, dict)):
        raise ValueError(f"{step!r} is not a step of a field path")
    return step[:2] + canonical(value)


def describe(path: Path) -> str:
    """`.spec.containers[name="web"].image`"""
    return "".join(map(_describe_step, path))


def _describe_step(step: str) -> str:
    kind, text = step[0], step[2:]
    if kind == "k":
        return f"[{','.join(f'{key}={canonical(value)}' for key, value in orjson.loads(text).items())}]"
    return {"f": f".{text}", "v": f"[={text}]"}.get(kind, f"[{text}]")
