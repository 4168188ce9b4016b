"""JSON Patch (RFC 6902), with Kubernetes' limits and leniencies."""

import re
from typing import Any

import orjson

from covey.api.errors import BadRequest, Invalid, TooLarge
from covey.api.objects import Obj, clone
from covey.apiserver.patch.json_values import abbreviated, canonical_json

MAX_OPERATIONS = 10_000
MAX_COPIED_BYTES = 3 << 20
_INDEX = re.compile(r"-?[0-9]{1,9}")


class _OperationFailed(Exception):
    pass


def json_patch(obj: Obj, patch: Any) -> Obj:
    if not isinstance(patch, list) or not all(isinstance(operation, dict) for operation in patch):
        raise BadRequest("error decoding patch: a JSON patch must be a list of objects")
    if len(patch) > MAX_OPERATIONS:
        raise TooLarge(
            f"The allowed maximum operations in a JSON patch is {MAX_OPERATIONS}, got {len(patch)}"
        )
    document = _Document(clone(obj))
    for number, operation in enumerate(clone(patch)):
        try:
            document.perform(operation)
        except _OperationFailed as cause:
            what = f"{abbreviated(operation.get('op'))} at {abbreviated(operation.get('path'))}"
            raise Invalid(f"operation {number} of the JSON patch, {what}, failed: {cause}") from None
    if not isinstance(document.root, dict):
        raise Invalid("the JSON patch must leave an object")
    return clone(document.root)  # Moves can nest without limit; encoding refuses that.


class _Document:
    def __init__(self, root: Any) -> None:
        self._holder = {"": root}
        self._copied = 0

    @property
    def root(self) -> Any:
        return self._holder.get("")

    def perform(self, operation: Obj) -> None:
        path, value = operation.get("path"), operation.get("value")
        match operation.get("op"):
            case "add":
                self._add(path, value)
            case "remove":
                self._remove(path)
            case "replace":
                # Kubernetes lets `replace` create a member, and `test` take a missing one for null.
                parent, step = self._locate(path)
                parent[step if isinstance(parent, dict) else _index(step, len(parent))] = value
            case "move":
                self._add(path, self._remove(operation.get("from")))
            case "copy":
                self._add(path, self._copy(operation.get("from")))
            case "test":
                if canonical_json(self._get(path)) != canonical_json(value):
                    raise _OperationFailed(f"the value is not {abbreviated(value)}")
            case _:
                raise _OperationFailed("op must be add, remove, replace, move, copy or test")

    def _locate(self, pointer: Any) -> tuple[Any, str]:
        """The object or list that holds what `pointer` names, and the last step."""
        if not isinstance(pointer, str) or pointer[:1] not in ("", "/"):
            raise _OperationFailed(f"{abbreviated(pointer)} is not a JSON pointer such as /spec/replicas")
        *steps, last = (step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/"))
        parent: Any = self._holder
        for step in steps:
            parent = _member(parent, step)
            if not isinstance(parent, dict | list):
                raise _OperationFailed(f"there is no object or list at {abbreviated(step)}")
        return parent, last

    def _get(self, pointer: Any) -> Any:
        return _member(*self._locate(pointer))

    def _add(self, pointer: Any, value: Any) -> None:
        parent, step = self._locate(pointer)
        if isinstance(parent, dict):
            parent[step] = value
        else:
            parent.insert(len(parent) if step == "-" else _index(step, len(parent) + 1), value)

    def _remove(self, pointer: Any) -> Any:
        parent, step = self._locate(pointer)
        if isinstance(parent, list):
            return parent.pop(_index(step, len(parent)))
        if step not in parent:
            raise _OperationFailed(f"there is no member {abbreviated(step)}")
        return parent.pop(step)

    def _copy(self, pointer: Any) -> Any:
        encoded = orjson.dumps(self._get(pointer))
        self._copied += len(encoded)
        if self._copied > MAX_COPIED_BYTES:
            raise _OperationFailed(f"copies add more than {MAX_COPIED_BYTES} bytes")
        return orjson.loads(encoded)


def _member(parent: Any, step: str) -> Any:
    return parent.get(step) if isinstance(parent, dict) else parent[_index(step, len(parent))]


def _index(step: str, length: int) -> int:
    if not _INDEX.fullmatch(step) or not -length <= int(step) < length:
        raise _OperationFailed(f"{abbreviated(step)} is not an index of that list")
    return int(step) % length
