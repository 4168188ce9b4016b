"""What a planner asks for. Each action is safe to repeat, and a controller may die between any two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from covey.api.objects import Key, Obj
from covey.api.resources import Resource
from covey.api.verbs import PatchType, Propagation


@dataclass(frozen=True, slots=True)
class Create:
    resource: Resource
    obj: Obj
    #: Gets a FailedCreate event if the server refuses the object.
    on_behalf_of: Obj | None = None


@dataclass(frozen=True, slots=True)
class Update:
    """Fails, and earns another pass, if the object has changed since it was read."""

    resource: Resource
    obj: Obj
    subresource: str = ""


@dataclass(frozen=True, slots=True)
class Patch:
    resource: Resource
    key: Key
    patch: Any
    kind: PatchType = PatchType.MERGE
    subresource: str = ""


@dataclass(frozen=True, slots=True)
class Delete:
    """Removes this very object, by UID, never a successor of the same name."""

    resource: Resource
    obj: Obj
    grace: int | None = None
    propagation: Propagation | None = None
    if_unchanged: bool = False


@dataclass(frozen=True, slots=True)
class Post:
    resource: Resource
    key: Key
    subresource: str
    body: Obj


@dataclass(frozen=True, slots=True)
class Record:
    """An Event about `obj`. With `once`, a repeat writes nothing: use it to report a standing state."""

    obj: Obj
    reason: str
    message: str
    warning: bool = False
    once: bool = False
    #: The part of `obj` that it is about, such as `spec.containers{app}`.
    field_path: str = ""


@dataclass(frozen=True, slots=True)
class InOrder:
    """Each step waits for the one before, and a failure skips the rest."""

    steps: Sequence["Action"]


Action = Create | Update | Patch | Delete | Post | Record | InOrder


@dataclass(frozen=True, slots=True)
class Plan:
    """Actions that may run concurrently, and when to look again if nothing changes before then."""

    actions: Sequence[Action] = ()
    wake_at: float | None = None


def set_status(resource: Resource, obj: Obj, status: Obj) -> list[Action]:
    """A status write, or nothing if it would change nothing."""
    return [] if obj.get("status") == status else [Update(resource, {**obj, "status": status}, "status")]
