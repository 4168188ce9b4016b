"""What becomes of an object when its owners go, and of an owner that waits for its dependents."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto

from covey.api.objects import Obj, is_terminating, key_of, uid_of
from covey.api.resources import Resource
from covey.api.verbs import Propagation
from covey.reconcile.actions import Action, Delete, Patch

FOREGROUND = "foregroundDeletion"
ORPHAN = "orphan"


class Owner(Enum):
    PRESENT = auto()
    WAITING = auto()  # for its dependents to go first
    GONE = auto()


def references_of(obj: Obj) -> Sequence[Obj]:
    return obj["metadata"].get("ownerReferences") or ()


def finalizers_of(obj: Obj) -> Sequence[str]:
    return obj["metadata"].get("finalizers") or ()


def is_held_by(obj: Obj, finalizer: str) -> bool:
    return is_terminating(obj) and finalizer in finalizers_of(obj)


def state_of(owner: Obj | None, uid: str) -> Owner:
    """`owner` is whatever has the name that a reference gives, and `uid` is the one it means."""
    if owner is None or uid_of(owner) != uid:
        return Owner.GONE
    return Owner.WAITING if is_held_by(owner, FOREGROUND) else Owner.PRESENT


def collect(
    resource: Resource, obj: Obj, owners: Mapping[str, Owner], dependents: Iterable[tuple[Resource, Obj]]
) -> list[Action]:
    """An object goes once no owner is left; until then it only forgets the owners that went."""
    if is_terminating(obj) or all(state is Owner.PRESENT for state in owners.values()):
        return []
    if Owner.PRESENT in owners.values():
        kept = [each for each in references_of(obj) if owners[each["uid"]] is Owner.PRESENT]
        return [_set(resource, obj, "ownerReferences", kept)]
    if Owner.WAITING in owners.values() and (below := [each for _, each in dependents]):
        blocks = any(each.get("blockOwnerDeletion") for each in references_of(obj))
        if blocks and any(is_held_by(each, FOREGROUND) for each in below):
            # Perhaps a cycle, in which each would wait for the next forever.
            loosened = [{**each, "blockOwnerDeletion": False} for each in references_of(obj)]
            return [_set(resource, obj, "ownerReferences", loosened)]
        return [Delete(resource, obj, propagation=Propagation.FOREGROUND, if_unchanged=True)]
    asked = {ORPHAN: Propagation.ORPHAN, FOREGROUND: Propagation.FOREGROUND}
    propagation = next((asked[each] for each in finalizers_of(obj) if each in asked), Propagation.BACKGROUND)
    return [Delete(resource, obj, propagation=propagation, if_unchanged=True)]


def finalize(resource: Resource, owner: Obj, dependents: Iterable[tuple[Resource, Obj]]) -> list[Action]:
    """Let a terminating owner go once its dependents are orphaned, or those that block it are gone."""
    uid = uid_of(owner)
    if is_held_by(owner, ORPHAN):
        freed: list[Action] = [
            _set(kind, obj, "ownerReferences", [each for each in references_of(obj) if each["uid"] != uid])
            for kind, obj in dependents
        ]
        return freed or [_without_finalizer(resource, owner, ORPHAN)]
    if is_held_by(owner, FOREGROUND) and not any(
        each["uid"] == uid and each.get("blockOwnerDeletion") and uid_of(obj) != uid
        for _, obj in dependents
        for each in references_of(obj)
    ):
        return [_without_finalizer(resource, owner, FOREGROUND)]
    return []


def _without_finalizer(resource: Resource, obj: Obj, finalizer: str) -> Patch:
    return _set(resource, obj, "finalizers", [each for each in finalizers_of(obj) if each != finalizer])


def _set(resource: Resource, obj: Obj, field: str, value: Sequence[object]) -> Patch:
    version = obj["metadata"]["resourceVersion"]
    return Patch(resource, key_of(obj), {"metadata": {"resourceVersion": version, field: value or None}})
