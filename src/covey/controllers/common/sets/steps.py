"""The steps that a set's planner yields: an action, or a `Wait` that says what blocks one."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from covey.api.objects import Obj
from covey.controllers.common.sets.ordinals import Ordinals
from covey.reconcile.actions import Action, Plan, RecordEvent

#: Members started or stopped in one pass. The rest follow in the next, which rereads the spec.
BATCH_SIZE = 256


class WaitReason(StrEnum):
    BURST = "Burst"
    ORDER = "Order"
    MIN_READY = "MinReadySeconds"
    ROLLOUT = "Rollout"
    LEADER = "Leader"
    RESTART_DELAY = "RestartDelay"
    LEFTOVER = "Leftover"
    ROLLOUT_STUCK = "RolloutStuck"
    NAME_CONFLICT = "NameConflict"
    NO_TOPOLOGY = "NoTopology"
    INVALID_BURST = "InvalidBurst"
    INVALID_SPEC = "InvalidSpec"


@dataclass(frozen=True, slots=True)
class Wait:
    reason: WaitReason
    message: str
    #: The first few pods that hold things up. A group is named by its leader.
    on: tuple[str, ...] = ()
    #: What the user can do. A wait that has a remedy will not end by itself, so it records a warning event.
    remedy: str = ""
    until: float | None = None

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}" if self.remedy else self.message


Step = Action | Wait


def plan_of(owner: Obj, steps: Iterable[Step]) -> Plan:
    actions: list[Action] = []
    wake_times: list[float] = []
    for step in steps:
        if not isinstance(step, Wait):
            actions.append(step)
        elif step.remedy:
            actions.append(RecordEvent(owner, step.reason.value, str(step), warning=True, once=True))
        elif step.until is not None:
            wake_times.append(step.until)
    return Plan(actions, min(wake_times, default=None))


def first_names(parent: str, ordinals: Ordinals) -> tuple[str, ...]:
    return tuple(f"{parent}-{ordinal}" for ordinal in ordinals.lowest(3))


def format_names(parent: str, ordinals: Ordinals) -> str:
    """Formats ordinals for a message, as in `web-0, web-1, web-2 and 4 more`."""
    shown = first_names(parent, ordinals)
    rest = len(ordinals) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")
