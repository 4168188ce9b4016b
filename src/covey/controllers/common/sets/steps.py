"""What a set's planners yield: something to do, or a reason why it cannot be done yet."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from covey.api.objects import Obj, key_of, uid_of
from covey.api.resources import Resource
from covey.controllers.common.sets.ordinals import Ordinals
from covey.reconcile.actions import Action, Patch, Plan, Record

#: Members started or stopped in one pass. The rest follow in the next, which sees any change of mind.
BATCH = 256


class Reason(StrEnum):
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
    reason: Reason
    message: str
    #: The first few pods that hold things up. A leader stands for its group.
    on: tuple[str, ...] = ()
    #: What the user can do. A wait that has a remedy will not end by itself, and earns a warning event.
    remedy: str = ""
    until: float | None = None

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}" if self.remedy else self.message


Step = Action | Wait


def plan_of(owner: Obj, steps: Iterable[Step]) -> Plan:
    actions: list[Action] = []
    alarms: list[float] = []
    for step in steps:
        if not isinstance(step, Wait):
            actions.append(step)
        elif step.remedy:
            actions.append(Record(owner, step.reason.value, str(step), warning=True, once=True))
        elif step.until is not None:
            alarms.append(step.until)
    return Plan(actions, min(alarms, default=None))


def names(stem: str, ordinals: Ordinals) -> tuple[str, ...]:
    return tuple(f"{stem}-{ordinal}" for ordinal in ordinals.lowest(3))


def listed(stem: str, ordinals: Ordinals) -> str:
    """`web-0, web-1, web-2 and 4 more`"""
    shown = names(stem, ordinals)
    rest = len(ordinals) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")


def amend(resource: Resource, obj: Obj, patch: Obj, *, if_unchanged: bool = True) -> Patch:
    """A merge patch for this very object, never for a successor of the same name."""
    guard = {"resourceVersion": obj["metadata"]["resourceVersion"]} if if_unchanged else {"uid": uid_of(obj)}
    return Patch(resource, key_of(obj), {**patch, "metadata": {**patch.get("metadata", {}), **guard}})
