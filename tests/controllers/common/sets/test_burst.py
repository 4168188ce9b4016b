"""Who starts, who stops and who is replaced. A sketch has one letter for each ordinal:

A available   u unready   x cannot run   . absent
O and o are A and u, built from an older template.
"""

import pytest

from covey.controllers.common.sets.members import MemberStates, cannot_run
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.scale_down import turn_to_stop
from covey.controllers.common.sets.waits import rollout_waits
from covey.controllers.leaderworkerset.rollout import plan_rollout
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.controllers.statefulset.rollout import turn_for_new_pods, turn_to_replace
from covey.controllers.statefulset.spec import StatefulSet
from tests.support.set_manifests import lws, statefulset

ORDERED, PARALLEL = "OrderedReady", "Parallel"


def parse_states(text):
    def where(letters):
        return Ordinals.of(i for i, letter in enumerate(text) if letter in letters)

    ready = where("AO")
    return MemberStates(
        where("AuxOo"), updated=where("Aux"), ready=ready, available=ready, stalled=where("x")
    )


def spec_for(pods, policy, burst=None, **rollout):
    strategy = {"rollingUpdate": {field: value for field, value in rollout.items() if value is not None}}
    obj = statefulset(replicas=len(pods), burst=burst, podManagementPolicy=policy, updateStrategy=strategy)
    return StatefulSet.read(obj)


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


@pytest.mark.parametrize(
    ("node", "status", "expected"),
    [
        ("", {}, False),
        ("", {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}, True),
        ("", {"conditions": [{"type": "PodScheduled", "reason": "SchedulingGated"}]}, False),
        ("n", {"containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}]}, False),
        ("n", {"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]}, True),
        (
            "n",
            {"containerStatuses": [{"state": {"waiting": {"reason": "CreateContainerConfigError"}}}]},
            True,
        ),
        ("n", {"containerStatuses": [{"state": {"running": {}}, "restartCount": 4}]}, False),
        ("n", {"initContainerStatuses": [{"state": {"terminated": {"exitCode": 0}}}]}, False),
        ("n", {"initContainerStatuses": [{"state": {"terminated": {"exitCode": 1}}}]}, True),
        ("n", {"phase": "Failed"}, True),
    ],
)
def test_cannot_run(node, status, expected):
    assert cannot_run({"spec": {"nodeName": node}, "status": status}) is expected
