"""Decides background, foreground and orphan deletion, as upstream's garbage collector does."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import islice

from covey.api.objects import Obj, is_terminating, uid_of
from covey.api.resources import Resource
from covey.api.verbs import Propagation
from covey.controllers.common.patches import remove_finalizer, set_owners
from covey.reconcile.actions import MAX_ACTIONS_PER_PASS, Action, Delete

FOREGROUND = "foregroundDeletion"
ORPHAN = "orphan"


class OwnerState(Enum):
    PRESENT = auto()
    WAITING = auto()  # for its dependents to go first
    GONE = auto()


def references_of(obj: Obj) -> Sequence[Obj]:
    return obj["metadata"].get("ownerReferences") or ()


def finalizers_of(obj: Obj) -> Sequence[str]:
    return obj["metadata"].get("finalizers") or ()


def is_finalizing(obj: Obj, finalizer: str) -> bool:
    return is_terminating(obj) and finalizer in finalizers_of(obj)


def state_of(owner: Obj | None, uid: str) -> OwnerState:
    """Classifies the owner with this `uid`, given the object that has the reference's name, if any."""
    if owner is None or uid_of(owner) != uid:
        return OwnerState.GONE
    return OwnerState.WAITING if is_finalizing(owner, FOREGROUND) else OwnerState.PRESENT


def plan_dependent(
    resource: Resource, obj: Obj, owners: Mapping[str, OwnerState], dependents: Iterable[tuple[Resource, Obj]]
) -> list[Action]:
    """Deletes an object that has no owner left, or else removes its references to absent owners."""
    if is_terminating(obj) or all(state is OwnerState.PRESENT for state in owners.values()):
        return []
    if OwnerState.PRESENT in owners.values():
        kept = [each for each in references_of(obj) if owners[each["uid"]] is OwnerState.PRESENT]
        return [set_owners(resource, obj, kept)]
    if OwnerState.WAITING in owners.values() and (own_dependents := [each for _, each in dependents]):
        blocks = any(each.get("blockOwnerDeletion") for each in references_of(obj))
        if blocks and any(is_finalizing(each, FOREGROUND) for each in own_dependents):
            # Perhaps a cycle, in which each would wait for the next forever.
            unblocked = [{**each, "blockOwnerDeletion": False} for each in references_of(obj)]
            return [set_owners(resource, obj, unblocked)]
        return [Delete(resource, obj, propagation=Propagation.FOREGROUND, if_unchanged=True)]
    by_finalizer = {ORPHAN: Propagation.ORPHAN, FOREGROUND: Propagation.FOREGROUND}
    propagation = next(
        (by_finalizer[each] for each in finalizers_of(obj) if each in by_finalizer), Propagation.BACKGROUND
    )
    return [Delete(resource, obj, propagation=propagation, if_unchanged=True)]


def plan_terminating_owner(
    resource: Resource, owner: Obj, dependents: Iterable[tuple[Resource, Obj]]
) -> list[Action]:
    """Removes an owner's finalizer once its dependents are orphaned, or the blocking ones are gone."""
    uid = uid_of(owner)
    if is_finalizing(owner, ORPHAN):
        orphaned: list[Action] = [
            set_owners(kind, obj, [each for each in references_of(obj) if each["uid"] != uid])
            for kind, obj in islice(dependents, MAX_ACTIONS_PER_PASS)
        ]
        return orphaned or [remove_finalizer(resource, owner, ORPHAN)]
    if is_finalizing(owner, FOREGROUND) and not any(
        each["uid"] == uid and each.get("blockOwnerDeletion") and uid_of(obj) != uid
        for _, obj in dependents
        for each in references_of(obj)
    ):
        return [remove_finalizer(resource, owner, FOREGROUND)]
    return []
