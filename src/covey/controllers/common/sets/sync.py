"""One pass over a set, whatever its kind."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from covey.api.objects import Obj, is_terminating, name_of
from covey.api.resources import PODS, Resource
from covey.controllers.common.sets.lister import Lister
from covey.controllers.common.sets.members import Member, Roster
from covey.controllers.common.sets.ordinals import ordinal_of
from covey.controllers.common.sets.steps import Step, Wait

Spec = TypeVar("Spec")


@dataclass(frozen=True, slots=True)
class Scene(Generic[Spec]):
    """All that a planner may look at."""

    obj: Obj
    spec: Spec
    roster: Roster
    around: Lister
    now: float


@dataclass(frozen=True, slots=True)
class Rules(Generic[Spec]):
    resource: Resource
    #: A typed view of the object's spec and annotations.
    read: Callable[[Obj], Spec]
    #: The member that the pod with a member's name stands for, if it is one.
    observe: Callable[[Scene[Spec], Obj], Member | None]
    #: What one member needs, whatever the others do.
    tend: Callable[[Scene[Spec], int, Obj], Iterable[Step]]
    #: Which members start and stop.
    steer: Callable[[Scene[Spec]], Iterable[Step]]
    #: The set's status, given what it waits for.
    report: Callable[[Scene[Spec], Sequence[Wait]], Iterable[Step]]


@dataclass(frozen=True, slots=True)
class Pass:
    steps: list[Step]
    #: Members to tend again in the next pass, even if nothing about them changes.
    unsettled: set[int]


def review(rules: Rules[Spec], scene: Scene[Spec], changed: Iterable[int]) -> Pass:
    """Bring the scene's roster up to date with the `changed` ordinals, and decide what to do."""
    members = dict(_enrol(rules, scene, changed))
    if is_terminating(scene.obj):
        return Pass(list(rules.report(scene, ())), set())
    steps, unsettled = list(rules.steer(scene)), set()
    for ordinal, member in members.items():
        chores = list(rules.tend(scene, ordinal, member.pod))
        steps += chores
        if any(not isinstance(step, Wait) or step.remedy or step.until for step in chores):
            unsettled.add(ordinal)
    return Pass([*steps, *rules.report(scene, [s for s in steps if isinstance(s, Wait)])], unsettled)


def candidates(obj: Obj, around: Lister) -> set[int]:
    """The ordinals of all the pods that are named like members."""
    ordinals = (ordinal_of(name_of(pod)) for pod in around.named_after(PODS, name_of(obj)))
    return {ordinal for ordinal in ordinals if ordinal is not None}


def waits_of(rules: Rules[Spec], obj: Obj, around: Lister, now: float) -> list[Wait]:
    """What the set's controller waits for, worked out afresh."""
    scene = Scene(obj, rules.read(obj), Roster(), around, now)
    return [step for step in review(rules, scene, candidates(obj, around)).steps if isinstance(step, Wait)]


def _enrol(rules: Rules[Spec], scene: Scene[Spec], changed: Iterable[int]) -> Iterator[tuple[int, Member]]:
    for ordinal in sorted(changed):
        pod = scene.around.get(PODS, f"{name_of(scene.obj)}-{ordinal}")
        member = rules.observe(scene, pod) if pod else None
        scene.roster.put(ordinal, member)
        if member:
            yield ordinal, member
