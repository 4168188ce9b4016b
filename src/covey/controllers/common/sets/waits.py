"""Explains what a set waits for: the burst rule, `minReadySeconds` or a rollout."""

from collections.abc import Iterator

from covey.api.burst_annotation import Burst
from covey.api.well_known import BURST
from covey.controllers.common.sets.burst import ONE_BY_ONE, Turn
from covey.controllers.common.sets.members import MemberIndex, MemberStates
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.steps import Wait, WaitReason, first_names, format_names


def start_waits(name: str, held: Ordinals, turn: Turn, burst: Burst) -> Iterator[Wait]:
    if held:
        reason = WaitReason.ORDER if burst == ONE_BY_ONE else WaitReason.BURST
        rule = "they start one by one" if burst == ONE_BY_ONE else f"{BURST} is {burst.text}"
        awaited = ("one of " if len(turn.waiting_for) > 1 else "") + format_names(name, turn.waiting_for)
        message = f"{format_names(name, held)} cannot start until {awaited} is available: {rule}"
        yield Wait(reason, message, first_names(name, turn.waiting_for))


def min_ready_waits(
    name: str, members: MemberIndex, states: MemberStates, now: float, seconds: int
) -> Iterator[Wait]:
    if fresh := states.ready - states.available:
        message = f"minReadySeconds is {seconds}, which has not yet passed for {format_names(name, fresh)}"
        yield Wait(WaitReason.MIN_READY, message, until=members.next_available_at(now, seconds))


def rollout_waits(
    name: str, turn: Turn, states: MemberStates, updatable: Ordinals, remedy: str = ""
) -> Iterator[Wait]:
    """Explains a rollout's wait, and reports a rollout that is stuck.

    It is stuck when it waits only for unready members that it would itself replace. The default remedy is
    to delete the first of them, since several at once could be a quorum.
    """
    awaited = turn.waiting_for | (turn.admitted & states.terminating)
    broken = (awaited & updatable & states.outdated) - states.ready - states.terminating
    if awaited and awaited == broken and not turn.admitted:
        pods = first_names(name, broken)
        message = (
            f"the rollout waits for {format_names(name, broken)}: not ready, and built from an older template"
        )
        remedy = remedy or f"delete pod {pods[0]}, unless its log shows that it is recovering data"
        yield Wait(WaitReason.ROLLOUT_STUCK, message, pods, f"if that lasts, {remedy}")
    elif awaited:
        yield Wait(
            WaitReason.ROLLOUT,
            f"the rollout waits for {format_names(name, awaited)}",
            first_names(name, awaited),
        )
