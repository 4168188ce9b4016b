"""The path of a field, as upstream's field.Path. It is a linked list, formatted only for a message."""

from typing import Any, TypeAlias

from covey.api.objects import MAX_DEPTH, is_deeper_than

Path: TypeAlias = "tuple[Path, str | int] | None"


class DecodeError(Exception):
    """A value that cannot be read as its field's type."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{format_path(path)}: {cause}" if path else cause)
        self.field, self.cause = format_path(path), cause


def path_steps(path: Path) -> list[str | int]:
    found = []
    while path is not None:
        path, step = path
        found.append(step)
    return found[::-1]


def format_path(path: Path) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path_steps(path)).removeprefix(".")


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


def check_depth(value: Any, path: Path, limit: int = MAX_DEPTH) -> None:
    """Raises DecodeError if a value nests too deeply. Use it where no schema limits the depth."""
    if is_deeper_than(value, limit - len(path_steps(path))):
        raise DecodeError(path, f"nested more than {limit} levels deep")
