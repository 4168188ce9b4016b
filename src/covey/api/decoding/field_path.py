"""Where a value sits in an object. A path is a chain, so that text is built only for a message."""

from typing import Any, TypeAlias

from covey.api.objects import MAX_DEPTH, is_deeper_than

Path: TypeAlias = "tuple[Path, str | int] | None"


class Mismatch(Exception):
    """A value that cannot be read as its field's type."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{spell(path)}: {cause}" if path else cause)
        self.field, self.cause = spell(path), cause


def steps(path: Path) -> list[str | int]:
    found = []
    while path is not None:
        path, step = path
        found.append(step)
    return found[::-1]


def spell(path: Path) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps(path)).removeprefix(".")


def json_type(value: Any) -> str:
    match value:
        case bool():
            return "boolean"
        case int():
            return "integer"
        case float():
            return "number"
        case str():
            return "string"
        case list() | tuple():
            return "array"
    return "null" if value is None else "object"


def refuse_deep(value: Any, path: Path, limit: int = MAX_DEPTH) -> None:
    """For the values that no schema bounds."""
    if is_deeper_than(value, limit - len(steps(path))):
        raise Mismatch(path, f"nested more than {limit} levels deep")
