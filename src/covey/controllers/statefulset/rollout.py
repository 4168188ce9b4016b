"""Decides which of a StatefulSet's pods may start, and which a rolling update may replace."""

from covey.controllers.common.sets.burst import Turn, turn_to_start
from covey.controllers.common.sets.members import MemberStates
from covey.controllers.common.sets.ordinals import NONE
from covey.controllers.statefulset.spec import StatefulSet


def turn_for_new_pods(spec: StatefulSet, states: MemberStates) -> Turn:
    """Applies the burst rule to a StatefulSet.

    Under Parallel, pods that await replacement are not counted, or a broken pod 0 would block its own
    repair.
    """
    excused = NONE if spec.ordered else states.outdated & spec.updatable
    return turn_to_start(spec.wanted, states, spec.burst, len(spec.wanted), excused)


def turn_to_replace(spec: StatefulSet, states: MemberStates) -> Turn:
    """Outdated pods are replaced from the highest down, each once those above are updated and available.

    OrderedReady first needs every pod available. `maxUnavailable` lets that many go at once, less
    those that are unavailable already.
    """
    outdated, unavailable = states.outdated & spec.updatable, spec.wanted - states.available
    if not spec.rolling or not outdated:
        return Turn(NONE)
    if spec.ordered and (blocking := unavailable | (states.present - spec.wanted)):
        return Turn(NONE, (blocking & states.present) or blocking)
    front = (spec.updatable - (states.updated & states.available)).highest(spec.max_unavailable or 1)
    due = front & outdated
    if spec.max_unavailable is None:
        return Turn(due, front - due)
    within_limit = (due - unavailable).highest(spec.max_unavailable - len(unavailable))
    return Turn((due & unavailable) | within_limit, unavailable)
