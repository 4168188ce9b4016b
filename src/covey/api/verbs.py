"""The values that API verbs take and return."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from covey.api.objects import Obj


class EventType(StrEnum):
    ADDED = "ADDED"
    MODIFIED = "MODIFIED"
    DELETED = "DELETED"
    BOOKMARK = "BOOKMARK"


class PatchType(StrEnum):
    MERGE = "application/merge-patch+json"
    STRATEGIC = "application/strategic-merge-patch+json"
    JSON = "application/json-patch+json"
    APPLY = "application/apply-patch+yaml"


class Propagation(StrEnum):
    BACKGROUND = "Background"
    FOREGROUND = "Foreground"
    ORPHAN = "Orphan"


class FieldValidation(StrEnum):
    """The `fieldValidation` parameter: how a write treats unknown fields."""

    IGNORE = "Ignore"
    WARN = "Warn"
    STRICT = "Strict"


class Listing(NamedTuple):
    items: list[Obj]
    revision: int


Warn = Callable[[str], None]
#: Returns what to keep of an object, which it must not change, like client-go's `TransformFunc`.
Transform = Callable[[Obj], Obj]


@dataclass(frozen=True, slots=True)
class WriteOptions:
    dry_run: bool = False
    field_manager: str = ""
    force: bool = False
    validation: FieldValidation = FieldValidation.WARN
    on_warning: Warn | None = None


PLAIN_WRITE = WriteOptions()
