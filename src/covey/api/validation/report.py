"""Collects the errors and warnings about one object, as upstream's field.ErrorList does."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from covey.api.errors import FieldError
from covey.api.objects import Obj, is_same

#: A message lists at most this many errors or unknown fields, and a write gets at most this many Warnings.
MAX_REPORTED = 100

#: Returns what is wrong with a value, or None.
Syntax = Callable[[Any], str | None]


def items_with_paths(parent: Obj, field: str, path: str) -> Sequence[tuple[Any, str]]:
    """Returns the items of an optional list, each with its field path."""
    if field not in parent:
        return ()
    path = _join(path, field)
    return [(item, f"{path}[{index}]") for index, item in enumerate(parent[field])]


class ReportFull(Exception):
    """Raised to stop validation once the report holds MAX_REPORTED errors."""


class Report:
    """Errors and warnings. Methods that take a parent and a field accept its absence, unless noted."""

    def __init__(self) -> None:
        self.errors: list[FieldError] = []
        self.warnings: list[str] = []

    def add(self, error: FieldError) -> None:
        self.errors.append(error)
        if len(self.errors) == MAX_REPORTED:
            raise ReportFull

    def warn(self, path: str, message: str) -> None:
        if len(self.warnings) < MAX_REPORTED:
            self.warnings.append(f"{path}: {message}" if path else message)

    def invalid(self, path: str, value: Any, detail: str) -> None:
        self.add(FieldError.invalid(path, value, detail))

    def required(self, path: str, detail: str = "") -> None:
        self.add(FieldError.required(path, detail))

    def forbidden(self, path: str, detail: str) -> None:
        self.add(FieldError.forbidden(path, detail))

    def too_long(self, path: str, limit: int) -> None:
        self.add(FieldError(path, "FieldValueTooLong", f"Too long: may not be more than {limit} bytes"))

    def not_found(self, path: str, name: str) -> None:
        self.add(FieldError(path, "FieldValueNotFound", f'Not found: "{name[:300]}"'))

    def check_syntax(self, path: str, value: Any, syntax: Syntax) -> None:
        if problem := syntax(value):
            self.invalid(path, value, problem)

    def check_optional(self, parent: Obj, field: str, path: str, syntax: Syntax) -> None:
        if field in parent and (problem := syntax(parent[field])):
            self.invalid(_join(path, field), parent[field], problem)

    def check_required(self, parent: Obj, field: str, path: str, syntax: Syntax | None = None) -> None:
        """Requires the field to be set and not empty."""
        if not parent.get(field):
            self.required(_join(path, field))
        elif syntax and (problem := syntax(parent[field])):
            self.invalid(_join(path, field), parent[field], problem)

    def check_enum(self, parent: Obj, field: str, path: str, choices: tuple[str, ...]) -> None:
        if field in parent and parent[field] not in choices:
            self.add(FieldError.unsupported(_join(path, field), parent[field], choices))

    def check_minimum(self, parent: Obj, field: str, path: str, low: int = 0) -> None:
        if parent.get(field, low) < low:
            self.invalid(_join(path, field), parent[field], f"must be greater than or equal to {low}")

    def check_range(self, parent: Obj, field: str, path: str, low: int, high: int) -> None:
        if field in parent and not low <= parent[field] <= high:
            self.invalid(_join(path, field), parent[field], f"must be between {low} and {high}, inclusive")

    def check_unique(self, seen: set[Any], value: Any, path: str) -> None:
        if value in seen:
            self.add(FieldError.duplicate(path, value))
        seen.add(value)

    def check_exactly_one(self, parent: Obj, fields: Iterable[str], path: str, noun: str) -> None:
        present = [field for field in fields if field in parent]
        if not present:
            self.required(path, f"must specify a {noun}")
        for field in present[1:]:
            self.forbidden(f"{path}.{field}", f"may not specify more than 1 {noun}")

    def check_immutable(self, new: Obj, old: Obj, field: str, path: str) -> None:
        if not is_same(new.get(field), old.get(field)):
            self.invalid(_join(path, field), new.get(field), "field is immutable")


def _join(path: str, field: str) -> str:
    return f"{path}.{field}" if path else field
