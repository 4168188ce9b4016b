"""The burst rule, which decides how many members of a set may start at once."""

from dataclasses import dataclass

from covey.api.burst_annotation import BURST_RULE, Burst, burst_of
from covey.api.objects import Obj
from covey.api.well_known import BURST
from covey.controllers.common.sets.members import MemberStates
from covey.controllers.common.sets.ordinals import NONE, Ordinals
from covey.controllers.common.sets.steps import Wait, WaitReason

ONE_BY_ONE = Burst("1")
ALL_AT_ONCE = Burst("all")


@dataclass(frozen=True, slots=True)
class Turn:
    """The ordinals that may go ahead now, and the ordinals that the others wait for."""

    admitted: Ordinals
    waiting_for: Ordinals = NONE


def turn_to_start(
    wanted: Ordinals, states: MemberStates, burst: Burst, replicas: int, excused: Ordinals = NONE
) -> Turn:
    """An ordinal may start if and only if fewer than B lower ordinals are unavailable.

    The `excused` are not counted. Nor, under `majority`, are those that cannot run.
    """
    counted = wanted - states.available - excused - (states.stalled if burst.is_majority else NONE)
    width = burst.width(replicas)
    if len(counted) < width:
        return Turn(wanted)
    first = counted.lowest(width)
    return Turn(wanted.below(first.last + 1), first)


def read_burst(obj: Obj, default: Burst) -> tuple[Burst, tuple[Wait, ...]]:
    """Returns the set's burst. An invalid value, which only real Kubernetes admits, means 1 and a warning."""
    try:
        return burst_of(obj) or default, ()
    except ValueError:
        message = f"{BURST} {BURST_RULE}, so its value counts as 1"
        return ONE_BY_ONE, (Wait(WaitReason.INVALID_BURST, message, remedy="correct the annotation"),)
