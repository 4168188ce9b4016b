"""The API writes that a planner can ask for. Each is safe to repeat, because a controller may die between any
two."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from covey.api.objects import Key, Obj
from covey.api.resources import Resource
from covey.api.verbs import PatchType, Propagation

#: The most actions that one pass carries out. The rest are planned anew, from the latest objects.
MAX_ACTIONS_PER_PASS = 1024


@dataclass(frozen=True, slots=True)
class Create:
    resource: Resource
    obj: Obj
    #: The owner, which gets a FailedCreate event if the server refuses the object.
    on_behalf_of: Obj | None = None


@dataclass(frozen=True, slots=True)
class Update:
    """Replaces the object. If it has changed since it was read, this fails and the key is requeued."""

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
    #: The owner, which gets a FailedUpdate event if the server refuses the patch.
    on_behalf_of: Obj | None = None


@dataclass(frozen=True, slots=True)
class Delete:
    """Deletes with a UID precondition, so a newer object of the same name is never deleted."""

    resource: Resource
    obj: Obj
    grace: int | None = None
    propagation: Propagation | None = None
    if_unchanged: bool = False


@dataclass(frozen=True, slots=True)
class CreateSubresource:
    """Creates a subresource, such as a pod's `binding` or `eviction`."""

    resource: Resource
    key: Key
    subresource: str
    body: Obj


@dataclass(frozen=True, slots=True)
class RecordEvent:
    """Records an Event about `obj`. With `once`, a repeat writes nothing, which suits a lasting state."""

    obj: Obj
    reason: str
    message: str
    warning: bool = False
    once: bool = False
    #: The part of `obj` that it is about, such as `spec.containers{app}`.
    field_path: str = ""


@dataclass(frozen=True, slots=True)
class InOrder:
    """Runs each step after the one before. A failure skips the remaining steps."""

    steps: Sequence["Action"]


@dataclass(frozen=True, slots=True)
class Concurrently:
    """One step of an `InOrder` that is made of independent actions."""

    steps: Sequence["Action"]


Action = Create | Update | Patch | Delete | CreateSubresource | RecordEvent | InOrder | Concurrently


@dataclass(frozen=True, slots=True)
class Plan:
    """The result of one reconcile: actions that may run concurrently, and the time at which to reconcile
    again if nothing changes first, like controller-runtime's `RequeueAfter`."""

    actions: Sequence[Action] = ()
    wake_at: float | None = None
    #: True if the planner stopped at a bound. Another pass follows, after the other keys have had theirs.
    unfinished: bool = False


def flatten(actions: Iterable[Action]) -> Iterator[Action]:
    for action in actions:
        yield from flatten(action.steps) if isinstance(action, InOrder | Concurrently) else (action,)


def set_status(resource: Resource, obj: Obj, status: Obj) -> list[Action]:
    """A status write, or nothing if it would change nothing."""
    return [] if obj.get("status") == status else [Update(resource, {**obj, "status": status}, "status")]
