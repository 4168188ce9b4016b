import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.controllers.deployment.rollout import (
    ReplicaCounts,
    RolloutLimits,
    rolling_update,
    scale_proportionally,
)


@pytest.mark.parametrize(
    ("replicas", "rolling", "expected"),
    [(10, {}, (3, 2)), (1, {}, (1, 0)), (3, {"maxSurge": 0, "maxUnavailable": "10%"}, (0, 1))],
)
def test_surge_rounds_up_and_unavailability_down(replicas, rolling, expected):
    assert (
        RolloutLimits.of({"spec": {"replicas": replicas, "strategy": {"rollingUpdate": rolling}}})[1:]
        == expected
    )


def test_scaling_in_mid_rollout_is_proportional():
    assert scale_proportionally(RolloutLimits(15, 3, 2), [8, 5]) == [11, 7]
    assert scale_proportionally(RolloutLimits(0, 3, 0), [8, 5]) == [0, 0]
    assert scale_proportionally(RolloutLimits(4, 1, 1), [0, 0]) == [0, 4]


@given(
    st.integers(1, 9),
    st.integers(0, 3),
    st.integers(0, 3),
    st.integers(0, 9),
    st.randoms(use_true_random=True),
)
def test_a_rollout_keeps_its_limits_and_ends(replicas, surge, unavailable, healthy, random):
    limits = RolloutLimits(replicas, surge, min(replicas, unavailable if surge else unavailable or 1))
    sets = [ReplicaCounts(replicas, replicas, min(healthy, replicas)), ReplicaCounts(0)]
    floor = min(sets[0].available, replicas - limits.unavailable)
    for _ in range(400):
        sets = [
            ReplicaCounts(n, s.present, min(n, s.available))
            for s, n in zip(sets, rolling_update(limits, sets[:1], sets[1]), strict=True)
        ]
        index = random.randrange(2)  # one ReplicaSet catches up, and perhaps a new pod turns ready
        wanted, _, available = sets[index]
        sets[index] = ReplicaCounts(wanted, wanted, min(wanted, available + index * random.randrange(2)))
        assert sum(size.present for size in sets) <= replicas + surge
        assert sum(size.available for size in sets) >= floor
    assert sets == [ReplicaCounts(0), ReplicaCounts(replicas, replicas, replicas)]
