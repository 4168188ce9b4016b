"""Which of a StatefulSet's pods may start, and which a rollout may replace."""

from covey.controllers.common.sets.burst import Turn, turn_to_start
from covey.controllers.common.sets.members import Census
from covey.controllers.common.sets.ordinals import NONE
from covey.controllers.statefulset.spec import StatefulSet


def turn_for_new_pods(spec: StatefulSet, census: Census) -> Turn:
    """Parallel excuses pods that await replacement, or a broken pod 0 would block its own repair."""
    excused = NONE if spec.ordered else census.outdated & spec.updatable
    return turn_to_start(spec.wanted, census, spec.burst, len(spec.wanted), excused)


def turn_to_replace(spec: StatefulSet, census: Census) -> Turn:
    """Outdated pods are replaced from the highest down, each once those above are updated and available.

    OrderedReady first needs every pod available. `maxUnavailable` lets that many go at once, less
    those that are unavailable already.
    """
    outdated, unavailable = census.outdated & spec.updatable, spec.wanted - census.available
    if not spec.rolling or not outdated:
        return Turn(NONE)
    if spec.ordered and (blocking := unavailable | (census.present - spec.wanted)):
        return Turn(NONE, (blocking & census.present) or blocking)
    front = (spec.updatable - (census.updated & census.available)).highest(spec.max_unavailable or 1)
    due = front & outdated
    if spec.max_unavailable is None:
        return Turn(due, front - due)
    affordable = (due - unavailable).highest(spec.max_unavailable - len(unavailable))
    return Turn((due & unavailable) | affordable, unavailable)
