"""The order of a scale-down. `states.py` explains the letters."""

import pytest

from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.scale_down import turn_to_stop
from tests.controllers.common.sets.states import parse_states


@pytest.mark.parametrize(
    ("pods", "replicas", "ordered", "stops"),
    [
        ("AAAA", 1, True, [3]),
        ("AAAA", 1, False, [1, 2, 3]),
        ("uAAA", 1, True, []),
        ("uAAA", 1, False, [1, 2, 3]),
        (".AAA", 1, True, []),
        ("AAAu", 1, True, [3]),
        ("AuAA", 1, True, [3]),
        ("AuAu", 1, True, []),
        ("AA", 2, True, []),
    ],
)
def test_stops(pods, replicas, ordered, stops):
    assert (
        list(turn_to_stop(Ordinals.span(0, replicas), parse_states(pods), ordered=ordered).admitted) == stops
    )
