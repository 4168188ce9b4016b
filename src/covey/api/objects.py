"""Helpers that read and copy API objects, which are plain JSON values and are never mutated once stored."""

import time
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import orjson

Obj = dict[str, Any]
_Json = TypeVar("_Json")
_NONE: Mapping[str, str] = {}


class Key(NamedTuple):
    namespace: str  # empty for cluster-scoped objects
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def key_of(obj: Obj) -> Key:
    meta = obj["metadata"]
    return Key(meta.get("namespace", ""), meta["name"])


def name_of(obj: Obj) -> str:
    return obj["metadata"]["name"]  # type: ignore[no-any-return]


def namespace_of(obj: Obj) -> str:
    return obj["metadata"].get("namespace", "")  # type: ignore[no-any-return]


def uid_of(obj: Obj) -> str:
    return obj["metadata"]["uid"]  # type: ignore[no-any-return]


def resource_version_of(obj: Obj) -> int:
    return int(obj["metadata"]["resourceVersion"])


def labels_of(obj: Obj) -> Mapping[str, str]:
    return obj["metadata"].get("labels") or _NONE


def annotations_of(obj: Obj) -> Mapping[str, str]:
    return obj["metadata"].get("annotations") or _NONE


def is_terminating(obj: Obj) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """Returns the value at `path`, or `default` if a step is missing or null."""
    for step in path:
        if not isinstance(value, dict) or (value := value.get(step)) is None:
            return default
    return value


def clone(value: _Json) -> _Json:
    return orjson.loads(orjson.dumps(value))  # type: ignore[no-any-return]


def is_same(one: Any, other: Any) -> bool:
    """Compares JSON values deeply. Unlike `==`, it tells `true` from 1 and `false` from 0."""
    return one == other and _booleans_agree(one, other)


def _booleans_agree(one: Any, other: Any) -> bool:
    if one is other:
        return True
    if isinstance(one, dict):
        return all(map(_booleans_agree, one.values(), map(other.get, one)))
    if isinstance(one, list):
        return all(map(_booleans_agree, one, other))
    return isinstance(one, bool) == isinstance(other, bool)


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list | tuple) else value


def with_metadata(obj: Obj, **fields: Any) -> Obj:
    return {**obj, "metadata": {**obj["metadata"], **fields}}


def controller_of(obj: Obj) -> Obj | None:
    """Returns the owner reference that has `controller: true`, as upstream's GetControllerOf does."""
    for reference in obj["metadata"].get("ownerReferences") or ():
        if reference.get("controller"):
            return reference  # type: ignore[no-any-return]
    return None


def is_controlled_by(obj: Obj, owner: Obj) -> bool:
    reference = controller_of(obj)
    return reference is not None and reference["uid"] == uid_of(owner)


def owner_reference(owner: Obj) -> Obj:
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": uid_of(owner),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def format_time(instant: float) -> str:
    return _format_second(instant // 1)


@lru_cache(maxsize=16)
def _format_second(second: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def condition_of(obj: Obj, kind: str) -> Obj | None:
    for condition in dig(obj, "status", "conditions", default=()):
        if condition.get("type") == kind:
            return condition  # type: ignore[no-any-return]
    return None


def has_condition(obj: Obj, kind: str) -> bool:
    condition = condition_of(obj, kind)
    return condition is not None and condition.get("status") == "True"


def set_condition(conditions: list[Obj] | None, condition: Obj, now: float) -> list[Obj]:
    """Returns `conditions` with this one added or replaced, as upstream's SetStatusCondition does.

    `lastTransitionTime` changes only when the status does.
    """
    conditions = conditions or []
    before = next((c for c in conditions if c["type"] == condition["type"]), None)
    steady = before is not None and before["status"] == condition["status"]
    since = before.get("lastTransitionTime") if before and steady else None
    after = {**condition, "lastTransitionTime": since or format_time(now)}
    return [after if c is before else c for c in conditions] if before else [*conditions, after]


#: Deep enough for any real object, and well inside what the JSON encoder takes.
MAX_DEPTH = 100


def is_deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        if not (level := [item for container in containers for item in container]):
            return False
    return True
