"""The burst rule. `states.py` explains the letters."""

import pytest

from covey.controllers.statefulset.rollout import turn_for_new_pods
from tests.controllers.common.sets.states import ORDERED, PARALLEL, parse_states, spec_for


@pytest.mark.parametrize(
    ("pods", "policy", "burst", "starts"),
    [
        (".....", ORDERED, None, [0]),
        ("u....", ORDERED, None, []),
        ("A.Auu", ORDERED, None, [1]),  # higher ordinals never block a lower gap
        ("u....", PARALLEL, None, [1, 2, 3, 4]),
        ("u....", PARALLEL, "1", []),
        (".....", ORDERED, "3", [0, 1, 2]),
        ("uAA..", ORDERED, "3", [3, 4]),
        ("uuu..", ORDERED, "3", []),
        (".....", ORDERED, "21%", [0, 1]),  # rounded up
        (".....", ORDERED, "1%", [0]),
        (".....", ORDERED, "all", [0, 1, 2, 3, 4]),
        (".....", ORDERED, "99", [0, 1, 2, 3, 4]),
        ("....", ORDERED, "majority", [0, 1, 2]),
        ("uu.", ORDERED, "majority", []),
        ("xu.", ORDERED, "majority", [2]),  # or a quorum could never form
        ("xxu..", ORDERED, "majority", [3, 4]),
        ("xu.", ORDERED, "2", []),  # only `majority` excuses a pod that cannot run
        ("oO.", PARALLEL, "1", [2]),  # a broken pod 0 does not block its own repair
        ("oO.", ORDERED, "1", []),
        ("u..", PARALLEL, "nonsense", []),
    ],
)
def test_starts(pods, policy, burst, starts):
    states = parse_states(pods)
    assert list(turn_for_new_pods(spec_for(pods, policy, burst), states).admitted - states.present) == starts


def test_a_pod_below_the_partition_awaits_no_replacement():
    assert (
        2 not in turn_for_new_pods(spec_for("oO.", PARALLEL, "1", partition=1), parse_states("oO.")).admitted
    )
