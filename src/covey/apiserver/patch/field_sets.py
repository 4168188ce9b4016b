"""Sets of field paths, their FieldsV1 encoding, and the paths at which two objects differ. Upstream's
counterpart is structured-merge-diff's `fieldpath` package."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from covey.api.objects import Obj, is_same
from covey.apiserver.patch.json_values import canonical_json
from covey.apiserver.patch.merge_schema import MergeSchema

#: Path elements as FieldsV1 writes them: `f:name` for a field, `k:{...}` or `v:...` for a list item.
FieldPath = tuple[str, ...]

MAX_FIELDS = 30_000
MAX_PATH_BYTES = 3 << 20  # of all paths together
_ALWAYS_TRACKABLE_BYTES = 16 << 10

# Every built-in object has these, even an empty one, so no manager owns them.
_ALWAYS_PRESENT = frozenset(
    f"f:{name}"
    for name in ("metadata", "spec", "status", "template", "jobTemplate", "strategy", "updateStrategy")
)


def children(value: Any, schema: MergeSchema) -> dict[str, tuple[Any, MergeSchema]]:
    """The parts of `value` that can be owned separately, by path element."""
    if not schema.is_granular(value):
        return {}
    if isinstance(value, dict):
        return {f"f:{name}": (member, schema.field(name)) for name, member in value.items()}
    return {schema.path_element_of(item): (item, schema.item()) for item in value}


def is_trackable(value: Any, schema: MergeSchema) -> bool:
    """Whether the paths of `value` are few and short enough to handle without stalling the server."""
    if len(orjson.dumps(value)) < _ALWAYS_TRACKABLE_BYTES:
        return True
    pending, count, total = [(value, schema, 0)], 0, 0
    while pending:
        value, schema, length = pending.pop()
        for element, (member, inner) in children(value, schema).items():
            count, total = count + 1, total + length + len(element)
            if count > MAX_FIELDS or total > MAX_PATH_BYTES:
                return False
            if member and isinstance(member, dict | list):
                pending.append((member, inner, length + len(element)))
    return True


@dataclass(slots=True)
class Comparison:
    """The paths at which two objects differ."""

    changed: set[FieldPath] = field(default_factory=set)  # added or modified
    removed: set[FieldPath] = field(default_factory=set)


def compare(old: Any, new: Any, schema: MergeSchema) -> Comparison:
    found = Comparison()
    _compare_at(old, new, schema, (), found)
    return found


def _compare_at(old: Any, new: Any, schema: MergeSchema, path: FieldPath, found: Comparison) -> None:
    if type(old) is not type(new) or not schema.is_granular(new):
        _collect_paths(old, schema, path, found.removed)
        found.removed.discard(path)
        _collect_paths(new, schema, path, found.changed)
        return
    before, after = children(old, schema), children(new, schema)
    for element, (value, inner) in after.items():
        if element not in before:
            _collect_paths(value, inner, (*path, element), found.changed)
        elif not is_same(before[element][0], value):
            _compare_at(before[element][0], value, inner, (*path, element), found)
    for element in before.keys() - after.keys():
        _collect_paths(*before[element], (*path, element), found.removed)


def _collect_paths(value: Any, schema: MergeSchema, path: FieldPath, into: set[FieldPath]) -> None:
    """Add the paths of `value` and of everything in it."""
    if not isinstance(value, dict | list):
        into.add(path)
        return
    implicit = schema.built_in and schema.closed and _ALWAYS_PRESENT.issuperset(path)
    if not implicit:
        into.add(path)
    for element, (member, inner) in children(value, schema).items():
        _collect_paths(member, inner, (*path, element), into)


def to_fields_v1(paths: Iterable[FieldPath]) -> Obj:
    root: Obj = {}
    for path in sorted(paths):  # A path sorts before those below it.
        node, is_member = root, False
        for element in path:
            if is_member:
                node["."] = {}
            is_member = node.get(element) == {}
            node = node.setdefault(element, {})
    return root


def from_fields_v1(node: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """The paths in a FieldsV1 tree. Raises ValueError if it is malformed."""
    if not isinstance(node, dict):
        raise ValueError("fieldsV1 must hold only objects")
    if path and (not node or "." in node):
        yield path
    for element, child in node.items():
        if element != ".":
            yield from from_fields_v1(child, (*path, _normalize_element(element)))


def _normalize_element(element: str) -> str:
    if element.startswith("f:"):
        return element
    value = orjson.loads(element[2:])  # Go escapes more characters than orjson does.
    if not element.startswith(("v:", "i:")) and not (element.startswith("k:") and isinstance(value, dict)):
        raise ValueError(f"{element!r} is not a step of a field path")
    return element[:2] + canonical_json(value)


def format_path(path: FieldPath) -> str:
    """A path as conflict messages print it, such as `.spec.containers[name="web"].image`."""
    return "".join(map(_format_element, path))


def _format_element(element: str) -> str:
    kind, text = element[0], element[2:]
    if kind == "k":
        return f"[{','.join(f'{key}={canonical_json(value)}' for key, value in orjson.loads(text).items())}]"
    return {"f": f".{text}", "v": f"[={text}]"}.get(kind, f"[{text}]")
