"""One reconcile pass over a set of either kind. `sync_set` shows how the parts fit together."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Generic, TypeVar

from covey.api.objects import Obj, is_terminating, name_of
from covey.api.resources import PODS, Resource
from covey.controllers.common.sets.lister import CountingLister, Lister
from covey.controllers.common.sets.members import Member, MemberFlag, MemberIndex
from covey.controllers.common.sets.ordinals import ordinal_of
from covey.controllers.common.sets.steps import BATCH_SIZE, Step, Wait, plan_of
from covey.reconcile.actions import Delete, Plan, flatten

#: Objects that a pass reads to index members, and again to sync them. It finishes the member that it began.
READS_PER_PASS = 2048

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


@dataclass(slots=True)
class Backlog:
    """What is left to do for a set's members, by ordinal. It carries over from one pass to the next."""

    #: Changed since they were last read.
    changed: set[int]
    #: To be read before anything is decided. Later changes wait in `changed`, so this always runs out.
    unread: list[int] = field(default_factory=list)
    #: To be synced, in turn.
    unsynced: OrderedDict[int, None] = field(default_factory=OrderedDict)
    #: The first wait of each member that needs the user's help.
    problems: dict[int, Wait] = field(default_factory=dict)
    #: When to sync a member again, even if nothing about it changes.
    wake_at: dict[int, float] = field(default_factory=dict)


def sync_set(planner: SetPlanner[Spec], view: SetView[Spec], backlog: Backlog) -> Plan:
    """Reads the members that have changed, and decides what to do. What does not fit stays in the backlog."""
    if not _read_members(planner, view, backlog):
        return Plan(unfinished=True)
    if is_terminating(view.obj):
        return replace(plan_of(view.obj, planner.sync_status(view, ())), unfinished=bool(backlog.changed))
    steps = list(planner.sync_replicas(view))
    member_steps, unfinished = _sync_members(planner, view, backlog, _deleted_pods(steps))
    waits = [*(step for step in steps if isinstance(step, Wait)), *backlog.problems.values()]
    plan = plan_of(view.obj, [*steps, *member_steps, *planner.sync_status(view, waits)])
    wake_at = min(filter(None, (plan.wake_at, *backlog.wake_at.values())), default=None)
    return Plan(plan.actions, wake_at, unfinished or bool(backlog.changed))


def pod_ordinals(obj: Obj, lister: Lister) -> set[int]:
    """Returns the ordinals of all the pods that are named like members."""
    ordinals = (ordinal_of(name_of(pod)) for pod in lister.list_by_parent(PODS, name_of(obj)))
    return {ordinal for ordinal in ordinals if ordinal is not None}


def waits_of(planner: SetPlanner[Spec], obj: Obj, lister: Lister, now: float) -> list[Wait]:
    """Works out from scratch what the set's controller waits for. `covey why` shows the result."""
    if is_terminating(obj):
        return []
    view = SetView(obj, planner.read(obj), MemberIndex(), lister, now)
    members = {i: _read_member(planner, view, i) for i in sorted(pod_ordinals(obj, lister))}
    steps = chain(
        planner.sync_replicas(view),
        *(planner.sync_member(view, ordinal, member.pod) for ordinal, member in members.items() if member),
    )
    return [step for step in steps if isinstance(step, Wait)]


def _read_members(planner: SetPlanner[Spec], view: SetView[Spec], backlog: Backlog) -> bool:
    """Updates the member index until the pass is full, and says whether it is complete."""
    lister = CountingLister(view.lister)
    view = replace(view, lister=lister)
    if not backlog.unread:
        backlog.unread, backlog.changed = sorted(backlog.changed, reverse=True), set()
    while backlog.unread and lister.reads < READS_PER_PASS:
        _read_member(planner, view, ordinal := backlog.unread.pop())
        backlog.unsynced[ordinal] = None
    return not backlog.unread


def _read_member(planner: SetPlanner[Spec], view: SetView[Spec], ordinal: int) -> Member | None:
    pod = view.lister.get(PODS, f"{name_of(view.obj)}-{ordinal}")
    member = planner.member_of(view, pod) if pod else None
    view.members.put(ordinal, member)
    return member


def _deleted_pods(steps: Iterable[Step]) -> set[str]:
    actions = flatten(step for step in steps if not isinstance(step, Wait))
    return {name_of(each.obj) for each in actions if isinstance(each, Delete) and each.resource is PODS}


def _sync_members(
    planner: SetPlanner[Spec], view: SetView[Spec], backlog: Backlog, stopping: set[str]
) -> tuple[list[Step], bool]:
    """Syncs members in turn until the pass is full, and says whether any are still waiting for theirs.

    One that has work goes to the back of the line, since its writes may fail. So does one that this pass
    stops, which must not get new pods meanwhile.
    """
    lister, steps, again = CountingLister(view.lister), list[Step](), list[int]()
    view = replace(view, lister=lister)
    backlog.unsynced |= {ordinal: None for ordinal, at in backlog.wake_at.items() if at <= view.now}
    while backlog.unsynced and len(steps) < BATCH_SIZE and lister.reads < READS_PER_PASS:
        ordinal, _ = backlog.unsynced.popitem(last=False)
        backlog.problems.pop(ordinal, None)
        backlog.wake_at.pop(ordinal, None)
        lister.reads += 1
        if f"{name_of(view.obj)}-{ordinal}" in stopping:
            again.append(ordinal)
            continue
        if ordinal in backlog.changed:  # it was read in an earlier pass
            _read_member(planner, view, ordinal)
        if ordinal not in view.members.with_flag(MemberFlag.PRESENT):
            continue
        for step in islice(planner.sync_member(view, ordinal, view.members.pod(ordinal)), BATCH_SIZE):
            steps.append(step)
            if not isinstance(step, Wait):
                again.append(ordinal)
            elif step.remedy:
                backlog.problems.setdefault(ordinal, step)
            elif step.until is not None:
                backlog.wake_at[ordinal] = step.until
    unfinished = bool(backlog.unsynced)
    backlog.unsynced |= dict.fromkeys(again)
    return steps, unfinished
