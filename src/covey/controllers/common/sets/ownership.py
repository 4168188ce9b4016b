"""Whose an object is. Ownership is by UID; a name proves nothing."""

from collections.abc import Iterable

from covey.api.objects import (
    Obj,
    controller_of,
    is_controlled_by,
    is_terminating,
    labels_of,
    name_of,
    owner_reference,
)
from covey.api.resources import Resource
from covey.api.selectors import Selector
from covey.controllers.common.sets.steps import Reason, Wait, amend
from covey.reconcile.actions import InOrder, Patch, Update


def belongs_to(obj: Obj, owner: Obj, selector: Selector) -> bool:
    """The owner controls it, or may adopt it because nobody does and the selector matches."""
    if controller_of(obj):
        return is_controlled_by(obj, owner)
    return not is_terminating(obj) and selector.matches(labels_of(obj))


def other_owners(obj: Obj, *ours: Obj) -> list[Obj]:
    uids = [owner["metadata"]["uid"] for owner in ours]
    return [owner for owner in obj["metadata"].get("ownerReferences") or () if owner["uid"] not in uids]


def set_owners(resource: Resource, obj: Obj, owners: list[Obj]) -> Patch:
    return amend(resource, obj, {"metadata": {"ownerReferences": owners or None}})


def adopt(resource: Resource, owner: Obj, orphans: Iterable[tuple[Resource, Obj]]) -> InOrder:
    """Adoption by an owner that has just been deleted would hand the orphans to the garbage collector.

    So it starts with a write that changes nothing, and fails if our copy of the owner is stale.
    """
    adoptions = (
        set_owners(kind, orphan, [*other_owners(orphan, owner), owner_reference(owner)])
        for kind, orphan in orphans
    )
    return InOrder([Update(resource, owner, "status"), *adoptions])


def is_owned_by_namesake(obj: Obj, kind: str, name: str) -> bool:
    owner = controller_of(obj)
    return owner is not None and (owner["kind"], owner["name"]) == (kind, name)


def name_taken(holder: Obj, owner_kind: str, owner_name: str) -> Wait:
    """Why the owner cannot use the name that `holder`, which is not its own, has."""
    subject = f"{holder['kind']} {name_of(holder)}"
    if is_terminating(holder) or is_owned_by_namesake(holder, owner_kind, owner_name):
        return leftover(holder)
    owner = controller_of(holder)
    whose = f"{owner['kind']} {owner['name']}" if owner else "someone else"
    message = f"{subject} already exists and belongs to {whose}"
    return Wait(Reason.NAME_CONFLICT, message, remedy="delete it, or give the set another name")


def leftover(obj: Obj) -> Wait:
    pods = (name_of(obj),) if obj["kind"] == "Pod" else ()
    return Wait(Reason.LEFTOVER, f"the earlier {obj['kind']} {name_of(obj)} has not gone yet", pods)
