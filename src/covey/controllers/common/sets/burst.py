"""The order in which members start and stop."""

from collections.abc import Iterator
from dataclasses import dataclass

from covey.api.burst_annotation import BURST_RULE, Burst, burst_of
from covey.api.names import BURST
from covey.api.objects import Obj
from covey.controllers.common.sets.members import Census, Roster
from covey.controllers.common.sets.ordinals import NONE, Ordinals
from covey.controllers.common.sets.steps import Reason, Wait, listed, names

ONE_BY_ONE = Burst("1")
ALL_AT_ONCE = Burst("all")


@dataclass(frozen=True, slots=True)
class Turn:
    """Whose turn it is, and whom the others wait for."""

    admitted: Ordinals
    waiting_for: Ordinals = NONE


def turn_to_start(
    wanted: Ordinals, census: Census, burst: Burst, replicas: int, excused: Ordinals = NONE
) -> Turn:
    """An ordinal may start if and only if fewer than B lower ordinals are unavailable.

    The `excused` are not counted. Nor, under `majority`, are those that cannot run.
    """
    counted = wanted - census.available - excused - (census.stalled if burst.is_majority else NONE)
    width = burst.width(replicas)
    if len(counted) < width:
        return Turn(wanted)
    first = counted.lowest(width)
    return Turn(wanted.below(first.last + 1), first)


def turn_to_stop(wanted: Ordinals, census: Census, *, ordered: bool) -> Turn:
    """Unwanted members stop together or, if `ordered`, one by one from the highest.

    In order, as upstream, the highest stops only while all the others are available, or it is itself.
    """
    surplus = census.present - wanted
    if not ordered or not surplus:
        return Turn(surplus)
    if unavailable := wanted - census.available:
        return Turn(NONE, unavailable)
    highest, unavailable = surplus.highest(1), surplus - census.available
    if highest & unavailable and unavailable != highest:
        return Turn(NONE, unavailable - highest)
    return Turn(highest, highest)


def start_waits(name: str, held: Ordinals, turn: Turn, burst: Burst) -> Iterator[Wait]:
    if held:
        reason = Reason.ORDER if burst == ONE_BY_ONE else Reason.BURST
        rule = "they start one by one" if burst == ONE_BY_ONE else f"{BURST} is {burst.text}"
        awaited = ("one of " if len(turn.waiting_for) > 1 else "") + listed(name, turn.waiting_for)
        message = f"{listed(name, held)} cannot start until {awaited} is available: {rule}"
        yield Wait(reason, message, names(name, turn.waiting_for))


def min_ready_waits(name: str, roster: Roster, census: Census, now: float, seconds: int) -> Iterator[Wait]:
    if fresh := census.ready - census.available:
        message = f"minReadySeconds is {seconds}, which has not yet passed for {listed(name, fresh)}"
        yield Wait(Reason.MIN_READY, message, until=roster.next_available_at(now, seconds))


def rollout_waits(
    name: str, turn: Turn, census: Census, updatable: Ordinals, way_out: str = ""
) -> Iterator[Wait]:
    """A rollout is stuck when all it waits for are broken members that it would itself have replaced.

    Unless another is given, the way out is to delete them.
    """
    awaited = turn.waiting_for | (turn.admitted & census.terminating)
    broken = (awaited & updatable & census.outdated) - census.ready - census.terminating
    if awaited and awaited == broken and not turn.admitted:
        pods = names(name, broken)
        message = f"the rollout waits for {listed(name, broken)}: not ready, and built from an older template"
        way_out = way_out or f"delete pod {' '.join(pods)}"
        yield Wait(Reason.ROLLOUT_STUCK, message, pods, f"if that lasts, {way_out}")
    elif awaited:
        yield Wait(Reason.ROLLOUT, f"the rollout waits for {listed(name, awaited)}", names(name, awaited))


def read_burst(obj: Obj, default: Burst) -> tuple[Burst, tuple[Wait, ...]]:
    """A set's burst, and a complaint if it is a bad value, which only real Kubernetes lets through."""
    try:
        return burst_of(obj) or default, ()
    except ValueError:
        message = f"{BURST} {BURST_RULE}, so its value counts as 1"
        return ONE_BY_ONE, (Wait(Reason.INVALID_BURST, message, remedy="correct the annotation"),)
