"""A LeaderWorkerSet's rolling update: how many groups to add, and which to replace or remove."""

from dataclasses import dataclass

from covey.controllers.common.sets.burst import Turn
from covey.controllers.common.sets.members import MemberStates
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet


@dataclass(frozen=True, slots=True)
class Rollout:
    #: The desired groups and the surge groups.
    wanted: Ordinals
    #: The wanted groups from the partition up.
    updatable: Ordinals
    replace: Turn
    remove: Ordinals
    #: The lowest group that is due to start from the latest revision, or `replicas` if none is.
    position: int


def plan_rollout(spec: LeaderWorkerSet, states: MemberStates, *, in_progress: bool) -> Rollout:
    """Outdated groups are replaced from the highest down, maxUnavailable plus the surge at a time.

    Stopping an available group, surge groups included, must leave replicas - maxUnavailable available.
    """
    done = states.updated & states.available
    surge = _surge(spec, len(spec.desired - done)) if in_progress else 0
    wanted = Ordinals.span(0, spec.replicas + surge)
    serving = states.available.below(spec.replicas + (spec.max_surge if in_progress else 0))
    spare = len(serving) - (spec.replicas - spec.max_unavailable)

    released = (serving - wanted).highest(spare)
    spare -= len(released)

    updatable = wanted - Ordinals.span(0, spec.partition)
    front = (updatable - done).highest(spec.max_unavailable + surge)
    due = front & states.outdated
    replaced = (due - states.available) | (due & states.available).highest(spare)
    awaited = wanted - states.available if updatable & states.outdated else Ordinals()
    remove = (states.present - wanted - serving) | released
    position = min([*(front - states.present).lowest(1), spec.replicas])
    return Rollout(wanted, updatable, Turn(replaced, awaited), remove, position)


def _surge(spec: LeaderWorkerSet, unfinished: int) -> int:
    """Returns `maxSurge`, or less once the groups left to update no longer need all of it."""
    return spec.max_surge if unfinished > spec.max_surge else max(0, unfinished - spec.max_unavailable)
