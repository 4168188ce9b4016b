"""One reconcile pass over a set of either kind. `sync_set` shows how the parts fit together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from covey.api.objects import Obj, is_terminating, name_of
from covey.api.resources import PODS, Resource
from covey.controllers.common.sets.lister import Lister
from covey.controllers.common.sets.members import Member, MemberIndex
from covey.controllers.common.sets.ordinals import ordinal_of
from covey.controllers.common.sets.steps import Step, Wait

Spec = TypeVar("Spec")


@dataclass(frozen=True, slots=True)
class SetView(Generic[Spec]):
    """Everything that a planner may read about one set."""

    obj: Obj
    spec: Spec
    members: MemberIndex
    lister: Lister
    now: float


@dataclass(frozen=True, slots=True)
class SetPlanner(Generic[Spec]):
    """The pure functions that make up one kind of set."""

    resource: Resource
    #: A typed view of the object's spec and annotations.
    read: Callable[[Obj], Spec]
    #: Given a pod that is named like a member, returns the member, or None if it is not the set's.
    member_of: Callable[[SetView[Spec], Obj], Member | None]
    #: Reconciles one member, independently of the others.
    sync_member: Callable[[SetView[Spec], int, Obj], Iterable[Step]]
    #: Decides which members to create and delete.
    sync_replicas: Callable[[SetView[Spec]], Iterable[Step]]
    #: Writes the set's status, given what the set waits for.
    sync_status: Callable[[SetView[Spec], Sequence[Wait]], Iterable[Step]]


@dataclass(frozen=True, slots=True)
class SyncResult:
    steps: list[Step]
    #: Members to sync again in the next pass, even if nothing about them changes.
    resync: set[int]


def sync_set(planner: SetPlanner[Spec], view: SetView[Spec], changed: Iterable[int]) -> SyncResult:
    """Updates the view's member index for the `changed` ordinals, and decides what to do."""
    changed_members = dict(_update_members(planner, view, changed))
    if is_terminating(view.obj):
        return SyncResult(list(planner.sync_status(view, ())), set())
    steps, resync = list(planner.sync_replicas(view)), set()
    for ordinal, member in changed_members.items():
        member_steps = list(planner.sync_member(view, ordinal, member.pod))
        steps += member_steps
        if any(not isinstance(step, Wait) or step.remedy or step.until for step in member_steps):
            resync.add(ordinal)
    return SyncResult([*steps, *planner.sync_status(view, [s for s in steps if isinstance(s, Wait)])], resync)


def pod_ordinals(obj: Obj, lister: Lister) -> set[int]:
    """Returns the ordinals of all the pods that are named like members."""
    ordinals = (ordinal_of(name_of(pod)) for pod in lister.list_by_parent(PODS, name_of(obj)))
    return {ordinal for ordinal in ordinals if ordinal is not None}


def waits_of(planner: SetPlanner[Spec], obj: Obj, lister: Lister, now: float) -> list[Wait]:
    """Works out from scratch what the set's controller waits for. `covey why` shows the result."""
    view = SetView(obj, planner.read(obj), MemberIndex(), lister, now)
    return [
        step for step in sync_set(planner, view, pod_ordinals(obj, lister)).steps if isinstance(step, Wait)
    ]


def _update_members(
    planner: SetPlanner[Spec], view: SetView[Spec], changed: Iterable[int]
) -> Iterator[tuple[int, Member]]:
    for ordinal in sorted(changed):
        pod = view.lister.get(PODS, f"{name_of(view.obj)}-{ordinal}")
        member = planner.member_of(view, pod) if pod else None
        view.members.put(ordinal, member)
        if member:
            yield ordinal, member
