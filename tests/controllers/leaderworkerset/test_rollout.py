"""A LeaderWorkerSet's rolling update. `common/sets/states.py` explains the letters."""

import pytest

from covey.controllers.leaderworkerset.rollout import plan_rollout
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from tests.controllers.common.sets.states import parse_states
from tests.support.set_manifests import lws


@pytest.mark.parametrize(
    ("groups", "replicas", "unavailable", "surge", "partition", "wanted", "replaced", "removed"),
    [
        ("OOO", 3, 1, 0, 0, 3, [2], []),
        ("OOu", 3, 1, 0, 0, 3, [], []),
        ("OOo", 3, 1, 0, 0, 3, [2], []),
        ("oOO", 3, 1, 0, 0, 3, [], []),
        ("ooo", 3, 1, 0, 0, 3, [2], []),
        ("OOO", 3, "50%", 0, 0, 3, [2], []),  # maxUnavailable rounds down
        ("OOO", 3, 0, "34%", 0, 5, [], []),  # maxSurge rounds up
        ("OO", 2, 0, 9, 0, 4, [], []),  # and never exceeds the replicas
        ("O", 1, 1, 1, 0, 1, [0], []),  # no surge where none is needed
        ("O", 1, 0, 1, 0, 2, [], []),
        ("Ou", 1, 0, 1, 0, 2, [], []),
        ("OA", 1, 0, 1, 0, 2, [0], []),
        ("uA", 1, 0, 1, 0, 2, [], []),
        ("AA", 1, 0, 1, 0, 1, [], [1]),
        ("Oo", 1, 0, 1, 0, 2, [1], []),  # a surge group from a bad template is replaced
        ("OOOO", 4, 2, 2, 0, 6, [2, 3], []),
        ("OOAAAA", 4, 2, 2, 0, 4, [0, 1], [4, 5]),
        ("uAuA", 2, 0, 2, 0, 3, [], []),  # group 3 is not wanted, but is still needed
        ("OAAA", 3, 0, 1, 1, 4, [], []),  # surge lasts until the partition is lifted
        ("OOOOO", 2, 1, 0, 0, 2, [1], [2, 3, 4]),
    ],
)
def test_lws_rollout(groups, replicas, unavailable, surge, partition, wanted, replaced, removed):
    limits = {"maxUnavailable": unavailable, "maxSurge": surge, "partition": partition}
    spec = LeaderWorkerSet.read(lws(replicas=replicas, rollout=limits))
    rollout = plan_rollout(spec, parse_states(groups), in_progress=True)
    assert (len(rollout.wanted), list(rollout.replace.admitted), list(rollout.remove)) == (
        wanted,
        replaced,
        removed,
    )


def test_an_unready_group_is_no_reason_to_surge():
    spec = LeaderWorkerSet.read(lws(replicas=2, rollout={"maxUnavailable": 0, "maxSurge": 1}))
    assert list(plan_rollout(spec, parse_states("uu"), in_progress=False).wanted) == [0, 1]
