"""The order in which members stop when a set scales down."""

from covey.controllers.common.sets.burst import Turn
from covey.controllers.common.sets.members import MemberStates
from covey.controllers.common.sets.ordinals import NONE, Ordinals


def turn_to_stop(wanted: Ordinals, states: MemberStates, *, ordered: bool) -> Turn:
    """Surplus members stop together or, if `ordered`, one by one from the highest.

    In order, as upstream, every wanted member must be available. The highest then stops if it is available,
    or if it is the only surplus member that is not.
    """
    surplus = states.present - wanted
    if not ordered or not surplus:
        return Turn(surplus)
    if unavailable := wanted - states.available:
        return Turn(NONE, unavailable)
    highest, unavailable = surplus.highest(1), surplus - states.available
    if highest & unavailable and unavailable != highest:
        return Turn(NONE, unavailable - highest)
    return Turn(highest, highest)
