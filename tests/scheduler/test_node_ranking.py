"""The choice of a node from a ranking, which must be the one that a scan of every node makes."""

from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from covey.api.well_known import HOSTNAME, ZONE
from covey.scheduler import schedule_one
from covey.scheduler.node_constraints import NodeConstraints
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.plugins import selector_spread
from covey.scheduler.pod_info import PodInfo
from covey.scheduler.schedule_one import schedule_pod
from tests.scheduler.test_schedule_one import DB, WEB, cache_of, prefers
from tests.support.objects import GPU, PREFERRED, far, near, node, pod, spread, term


def owned_by(owner, **fields):
    return {"ownerReferences": [{"uid": owner, "controller": True}] if owner else [], **fields}


def choose(each, cache):
    return schedule_pod(PodInfo.of(each), NodeConstraints.of(each["spec"]), {}, cache)


_IN_ZONE_B = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}
_SPECS = [
    {"wants": {GPU: "1"}},
    {"nodeSelector": {"disk": "ssd"}},
    {"ports": [{"containerPort": 80, "hostPort": 80}]},
    {"affinity": far(term(WEB))},
    {"affinity": near(term(DB, ZONE))},
    {"affinity": prefers("podAffinity", (5, term(WEB)))},
    {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": _IN_ZONE_B}]}}},
    {"topologySpreadConstraints": spread(WEB, HOSTNAME, whenUnsatisfiable="ScheduleAnyway")},
]
_names = st.sampled_from([f"n{number}" for number in range(7)])
_nodes = st.builds(
    node,
    _names,
    st.sampled_from(["a", "b", None]),
    st.sampled_from([{}, {"disk": "ssd"}]),
    st.sampled_from([{}, {"pods": "2"}, {GPU: "1"}]),
    taints=st.sampled_from([[], [], [], [{"key": "k", "effect": "PreferNoSchedule"}]]),
)
_pods = st.builds(
    lambda labels, namespace, metadata, spec: pod("p", labels, namespace, metadata, **spec),
    st.sampled_from([WEB, DB]),
    st.sampled_from(["default", "default", "other"]),
    st.sampled_from([owned_by(""), owned_by("x"), owned_by("y"), owned_by("x", deletionTimestamp="now")]),
    st.just({}) | st.sampled_from(_SPECS),
)
#: Pods to schedule, and then a change: a node is replaced, a node is removed, or the nth pod is.
_rounds = st.lists(st.tuples(st.lists(_pods, max_size=8), _nodes | _names | st.integers(0, 9)), max_size=5)
_SIX = [node(f"n{number}", "aab"[number % 3]) for number in range(6)]
_SIBLINGS = [pod("p", metadata=owned_by("x"))] * 8


@given(st.lists(_nodes, min_size=4, max_size=9), _rounds, st.integers(0, 7))
@example(_SIX, [(_SIBLINGS, 0), (_SIBLINGS, "n1"), (_SIBLINGS, node("n2", "a")), (_SIBLINGS, 0)], 1)
def test_the_ranking_agrees_with_a_scan(nodes, rounds, few_nodes):
    cache = cache_of(nodes)
    for turn, (pods, change) in enumerate(rounds):
        for number, each in enumerate(pods):
            scanned = choose(each, cache)
            with (
                patch.object(schedule_one, "_MAX_SCANNED", 0),
                patch.object(selector_spread, "_FEW_NODES", few_nodes),
            ):
                assert choose(each, cache) == scanned
            if isinstance(scanned, str):
                cache.add(f"{turn}-{number}", PodInfo.of(each), scanned)
        if isinstance(change, dict):
            cache.set_node(change["metadata"]["name"], NodeInfo.of(change))
        elif isinstance(change, str):
            cache.set_node(change, None)
        elif uids := list(cache.assigned_pods):
            cache.remove(uids[change % len(uids)])


class CountedReads(dict):
    reads = 0

    def get(self, *arguments):
        self.reads += 1
        return super().get(*arguments)


@pytest.mark.parametrize("siblings", [1, 3, 1000])
def test_the_work_for_a_pod_does_not_grow_with_the_nodes(siblings):
    cache = cache_of([node(f"n{n}", "abc"[n % 3], capacity={"pods": "110"}) for n in range(500)])
    cache.pods_per_node = CountedReads()
    for number in range(1000):
        each = pod("p", metadata=owned_by(f"set-{number // siblings}"), wants={"cpu": "1"})
        cache.add(str(number), PodInfo.of(each), choose(each, cache))
    assert set(cache.pods_per_node.values()) <= {1, 2, 3}
    assert cache.pods_per_node.reads / 1000 < 20
