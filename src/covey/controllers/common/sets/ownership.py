"""Adopts a set's orphans and reports name conflicts. Ownership is decided by UID, never by name."""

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
from covey.controllers.common.controller_ref import other_owners
from covey.controllers.common.patches import set_owners
from covey.controllers.common.sets.steps import Wait, WaitReason
from covey.reconcile.actions import InOrder, Update


def belongs_to(obj: Obj, owner: Obj, selector: Selector) -> bool:
    """Whether the owner controls the object, or may adopt it as an orphan that matches the selector."""
    if controller_of(obj):
        return is_controlled_by(obj, owner)
    return not is_terminating(obj) and selector.matches(labels_of(obj))


def adopt(resource: Resource, owner: Obj, orphans: Iterable[tuple[Resource, Obj]]) -> InOrder:
    """Adopts the orphans, after checking that the owner is current, like upstream's
    RecheckDeletionTimestamp.

    The check is a write that changes nothing, and fails if the cached owner is stale. Without it, an owner
    that has just been deleted would hand the orphans to the garbage collector.
    """
    adoptions = (
        set_owners(kind, orphan, [*other_owners(orphan, owner), owner_reference(owner)])
        for kind, orphan in orphans
    )
    return InOrder([Update(resource, owner, "status"), *adoptions])


def has_controller_named(obj: Obj, kind: str, name: str) -> bool:
    owner = controller_of(obj)
    return owner is not None and (owner["kind"], owner["name"]) == (kind, name)


def name_conflict_wait(occupant: Obj, owner_kind: str, owner_name: str) -> Wait:
    """Explains that `occupant`, which is not the owner's, has a name that the owner needs."""
    subject = f"{occupant['kind']} {name_of(occupant)}"
    if is_terminating(occupant) or has_controller_named(occupant, owner_kind, owner_name):
        return deletion_wait(occupant)
    owner = controller_of(occupant)
    whose = f"{owner['kind']} {owner['name']}" if owner else "someone else"
    message = f"{subject} already exists and belongs to {whose}"
    remedy = "rename whichever of the two is new; a set under another name starts with empty claims"
    return Wait(WaitReason.NAME_CONFLICT, message, remedy=remedy)


def deletion_wait(obj: Obj) -> Wait:
    """Explains that an earlier object must be gone before its name can be used again."""
    pods = (name_of(obj),) if obj["kind"] == "Pod" else ()
    return Wait(WaitReason.LEFTOVER, f"the earlier {obj['kind']} {name_of(obj)} has not gone yet", pods)
