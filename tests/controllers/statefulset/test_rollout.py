"""A StatefulSet's rolling update. `common/sets/states.py` explains the letters."""

import pytest

from covey.controllers.common.sets.waits import rollout_waits
from covey.controllers.statefulset.rollout import turn_to_replace
from tests.controllers.common.sets.states import ORDERED, PARALLEL, parse_states, spec_for


@pytest.mark.parametrize(
    ("pods", "policy", "partition", "limit", "replaced", "stuck_on"),
    [
        ("OOO", ORDERED, 0, None, [2], ()),
        ("OOu", ORDERED, 0, None, [], ()),
        ("OO.", ORDERED, 0, None, [], ()),
        ("OOA", ORDERED, 0, None, [1], ()),
        ("OOA", ORDERED, 2, None, [], ()),
        ("OOO", ORDERED, 9, None, [], ()),
        ("AAo", ORDERED, 0, None, [], ("web-2",)),
        ("AAo.", ORDERED, 0, None, [], ("web-2",)),
        ("AAo", PARALLEL, 0, None, [2], ()),
        ("oOO", PARALLEL, 0, None, [2], ()),
        ("OOu", PARALLEL, 0, None, [], ()),
        ("OOOOO", ORDERED, 0, 2, [3, 4], ()),
        ("OOOuA", ORDERED, 0, 2, [], ()),
        ("OOOuA", PARALLEL, 0, 2, [2], ()),
        ("OOOOO", PARALLEL, 0, "50%", [3, 4], ()),  # rounded down
        ("OOOOO", PARALLEL, 0, "1%", [4], ()),
        ("OOOOO", PARALLEL, 4, 3, [4], ()),
        ("oOOOO", PARALLEL, 0, 2, [4], ()),
        ("oOOOO", PARALLEL, 0, 1, [], ("web-0",)),
        ("ooooo", PARALLEL, 0, 2, [3, 4], ()),
    ],
)
def test_statefulset_rollout(pods, policy, partition, limit, replaced, stuck_on):
    spec, states = spec_for(pods, policy, partition=partition, maxUnavailable=limit), parse_states(pods)
    turn = turn_to_replace(spec, states)
    assert list(turn.admitted) == replaced
    waits = rollout_waits("web", turn, states, spec.updatable)
    assert next((wait.on for wait in waits if wait.remedy), ()) == stuck_on
