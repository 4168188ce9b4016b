from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.api.objects import Key
from covey.api.selectors import Op, Requirement, Selector
from covey.api.well_known import HOSTNAME, SELECTED_NODE, ZONE
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.indexes import TermIndex
from covey.scheduler.node_constraints import NodeConstraints
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.pod_info import AffinityTerm, PodInfo
from covey.scheduler.schedule_one import FitError, schedule_pod
from covey.scheduler.unschedulable_queue import UnschedulableQueue
from tests.support.objects import (
    GPU,
    PREFERRED,
    REQUIRED,
    claim_spec,
    exclusive,
    expression,
    far,
    mounts,
    near,
    node,
    pod,
    pod_spec,
    spread,
    term,
)

THREE = [node("n0", "a"), node("n1", "b"), node("n2", "c")]
WEB, DB = {"app": "web"}, {"app": "db"}
OWNED = {"ownerReferences": [{"uid": "set", "controller": True}]}
TAINT = {"key": "k", "value": "v", "effect": "NoSchedule"}


def cache_of(nodes):
    cache = SchedulerCache()
    cache.namespaces.update(default={}, other={"team": "x"})
    for each in nodes:
        cache.set_node(each["metadata"]["name"], NodeInfo.of(each))
    return cache


def schedule(nodes, pods, claims=None):
    """Where each pod goes in turn, or why it does not."""
    cache, outcomes = cache_of(nodes), []
    for uid, each in enumerate(pods):
        view, spec = PodInfo.of(each), each["spec"]
        outcome = spec.get("nodeName") or schedule_pod(view, NodeConstraints.of(spec), claims or {}, cache)
        if isinstance(outcome, FitError):
            outcomes.append(outcome.message.partition(": ")[2] or outcome.message)
        else:
            cache.add(str(uid), view, outcome)
            outcomes.append(outcome)
    return outcomes


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def prefers(side, *weighted):
    return {side: {PREFERRED: [{"weight": weight, "podAffinityTerm": each} for weight, each in weighted]}}


def db_on(name, **fields):
    return pod("db", DB, nodeName=name, **fields)


def web(**spec):
    return pod("web", WEB, **spec)


UNSELECTED = "3 node(s) didn't match Pod's node affinity/selector."
NO_NEIGHBOUR = "3 node(s) didn't match pod affinity rules."
SKEWED = "node(s) didn't match pod topology spread constraints"
IN_ZONE_C = {"matchExpressions": [expression(ZONE, "In", "c")]}

CASES = {  # nodes, pods, and what becomes of the last ones
    "no nodes": ([], [web()], ["no nodes available to schedule pods"]),
    "selector": (THREE, [web(nodeSelector={ZONE: "b"}), web(nodeSelector={ZONE: "z"})], ["n1", UNSELECTED]),
    "any node term": (THREE, [web(affinity=node_affinity({}, IN_ZONE_C))], ["n2"]),
    "an empty node term": (THREE, [web(affinity=node_affinity({}))], [UNSELECTED]),
    "node by field": (
        THREE,
        [web(affinity=node_affinity({"matchFields": [expression("metadata.name", "In", "n1")]}))],
        ["n1"],
    ),
    "preferred node": (
        THREE,
        [web(affinity={"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": IN_ZONE_C}]}})] * 2,
        ["n2", "n2"],
    ),
    "every reason is counted": (
        [node("n0", unschedulable=True), node("n1", taints=[TAINT]), node("n2", ready="False"), node("n3")],
        [web(wants={GPU: "1"})],
        [f"1 Insufficient {GPU}, 1 node(s) were unschedulable, 2 node(s) had untolerated taint(s)."],
    ),
    "tolerations": (
        [node("n0", taints=[TAINT])],
        [web(tolerations=[t]) for t in ({"operator": "Exists"}, TAINT, {**TAINT, "value": "w"})],
        ["n0", "n0", "1 node(s) had untolerated taint(s)."],
    ),
    "a soft taint": (
        [node("n0", taints=[{**TAINT, "effect": "PreferNoSchedule"}]), node("n1")],
        [web()] * 2,
        ["n1"] * 2,
    ),
    "no capacity, no limit": (THREE, [web(wants={"cpu": "9999", "memory": "9Ei"})], ["n0"]),
    "a capacity": (
        [node("n0", capacity={"cpu": "1", GPU: "2", "pods": "3"})],
        [web(wants={"cpu": "600m", GPU: "2"}), web(wants={"cpu": "600m", GPU: "1"}), web(), web(), web()],
        ["n0", f"1 Insufficient cpu, 1 Insufficient {GPU}.", "n0", "n0", "1 Too many pods."],
    ),
    "host ports": (
        [node("n0")],
        [web(ports=[{"hostPort": 80, "protocol": protocol}]) for protocol in ("TCP", "UDP", "TCP")],
        ["n0", "n0", "1 node(s) didn't have free ports for the requested pod ports."],
    ),
    "affinity": (THREE, [db_on("n2"), web(affinity=near(term(DB, ZONE)))], ["n2"]),
    "affinity for nobody": (THREE, [web(affinity=near(term(DB)))], [NO_NEIGHBOUR]),
    "the first of its kind": (THREE, [web(affinity=near(term(WEB)))] * 3, ["n0"] * 3),
    "namespaces": (
        THREE,
        [
            db_on("n1", namespace="other"),
            web(affinity=near(term(DB))),
            web(affinity=near(term(DB, namespaces=["other"]))),
            web(affinity=near(term(DB, namespaceSelector={"matchLabels": {"team": "x"}}))),
            web(affinity=near(term(DB, namespaceSelector={"matchLabels": {"team": "y"}}))),
        ],
        [NO_NEIGHBOUR, "n1", "n1", NO_NEIGHBOUR],
    ),
    "anti-affinity": (
        THREE,
        [web(affinity=far(term(WEB)))] * 4,
        ["n0", "n1", "n2", "3 node(s) didn't match pod anti-affinity rules."],
    ),
    "a resident's anti-affinity": (
        THREE[:1],
        [db_on("n0", affinity=far(term(WEB))), web()],
        ["1 node(s) didn't satisfy existing pods anti-affinity rules."],
    ),
    "matchLabelKeys": (
        THREE[:1],
        [pod("p", {**WEB, "v": v}, affinity=far(term(WEB, matchLabelKeys=["v"]))) for v in "121"],
        ["n0", "n0", "1 node(s) didn't match pod anti-affinity rules."],
    ),
    "preferred affinity": (THREE, [db_on("n1"), web(affinity=prefers("podAffinity", (1, term(DB))))], ["n1"]),
    "a resident's preference": (
        THREE,
        [db_on("n1", affinity=prefers("podAffinity", (1, term(WEB)))), web()],
        ["n1"],
    ),
    "preferred anti-affinity beats load": (
        THREE[:2],
        [
            db_on("n0"),
            web(nodeName="n1"),
            web(nodeName="n1"),
            web(affinity=prefers("podAntiAffinity", (1, term(DB)))),
        ],
        ["n1"],
    ),
    "spread": (
        [node("n0", "a"), node("n1", "b", taints=[TAINT]), node("n2")],
        [web(topologySpreadConstraints=spread(WEB))] * 2,
        ["n0", f"1 {SKEWED}, 1 {SKEWED} (missing required label), 1 node(s) had untolerated taint(s)."],
    ),
    "spread that honours taints": (
        [node("n0", "a"), node("n1", "b", taints=[TAINT])],
        [web(topologySpreadConstraints=spread(WEB, nodeTaintsPolicy="Honor"))] * 2,
        ["n0", "n0"],
    ),
    "minDomains": (
        THREE[:1],
        [web(topologySpreadConstraints=spread(WEB, minDomains=2))] * 2,
        ["n0", f"1 {SKEWED}."],
    ),
    "soft spread beats load": (
        THREE[:2],
        [db_on("n1")] * 3
        + [web(topologySpreadConstraints=spread(WEB, whenUnsatisfiable="ScheduleAnyway"))] * 2,
        ["n0", "n1"],
    ),
    "exclusive groups": (
        [node("n0", "a"), node("n1", "a"), node("n2", "b")],
        [pod("p", {"group": group}, affinity=exclusive(group, ZONE)) for group in "12213"],
        ["n0", "n2", "n2", "n1", "3 node(s) didn't match pod anti-affinity rules."],
    ),
    "zones first, then nodes": (
        [node("n10", "a"), node("n2", "a"), node("n11", "b")],
        [web(metadata=OWNED)] * 4,
        ["n2", "n11", "n10", "n11"],
    ),
}


@pytest.mark.parametrize(("nodes", "pods", "expected"), CASES.values(), ids=CASES)
def test_placement(nodes, pods, expected):
    assert schedule(nodes, pods)[-len(expected) :] == expected


def test_a_set_spreads_evenly_whatever_else_is_there():
    nodes = [node(f"n{number}", "abc"[number % 3]) for number in range(6)]
    placed = schedule(nodes, [db_on("n0")] * 9 + [web(metadata=OWNED)] * 12)[9:]
    assert set(Counter(placed).values()) == {2}


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (None, ['persistentvolumeclaim "c" not found.'] * 2),
        ({"metadata": {"deletionTimestamp": "now"}}, ['persistentvolumeclaim "c" is being deleted.'] * 2),
        ({"metadata": {"annotations": {SELECTED_NODE: "n2"}}}, ["n2", "n2"]),
        ({"metadata": {"annotations": {SELECTED_NODE: "lost"}}}, ["n0", "n1"]),
    ],
)
def test_claims(claim, expected):
    assert schedule(THREE, [web(volumes=mounts("c"))] * 2, {"c": claim}) == expected


def test_a_claim_for_one_pod():
    claim = {"metadata": {}, "spec": claim_spec("ReadWriteOncePod")}
    first, second = schedule(THREE, [web(volumes=mounts("c"))] * 2, {"c": claim})
    assert first == "n0"
    assert "ReadWriteOncePod access mode already in-use" in second


def test_requests_are_the_most_needed_at_once():
    def container(cpu, **fields):
        return {**pod_spec({"cpu": cpu})["containers"][0], **fields}

    inits = [container("1", restartPolicy="Always"), container("4")]
    assert PodInfo.of(web(wants={"cpu": "2"}, initContainers=inits)).requests == (("cpu", 5000),)
    assert PodInfo.of(web(wants={"cpu": "5"}, initContainers=inits)).requests == (("cpu", 6000),)


def test_only_a_relevant_change_earns_a_retry():
    cache = cache_of([node("n0", capacity={GPU: "1"})])
    queue, holder = UnschedulableQueue(cache.namespaces), PodInfo.of(pod("holder", wants={GPU: "1"}))
    cache.add("holder", holder, "n0")
    stuck = {"zone": web(nodeSelector={ZONE: "z"}), "lonely": web(affinity=near(term(DB)))}
    stuck |= {f"gpu-{number}": web(wants={GPU: "1"}) for number in range(3)}
    for name, each in stuck.items():
        view, constraints = PodInfo.of(each), NodeConstraints.of(each["spec"])
        queue.add(Key("", name), view, constraints, schedule_pod(view, constraints, {}, cache))
    assert queue.on_pod_added(PodInfo.of(web())) == []
    assert queue.on_pod_added(PodInfo.of(db_on("n0"))) == [Key("", "lonely")]
    assert queue.on_pod_removed(holder) == [Key("", "gpu-0")]
    assert queue.remove(Key("", "gpu-0")) == [Key("", "gpu-1")]


_keys, _values = st.sampled_from("xyz"), st.sampled_from("12")
_namespaces = st.sampled_from(["default", "other"])
_operators = st.sampled_from([Op.IN, Op.NOT_IN, Op.EXISTS, Op.ABSENT])
_selectors = st.lists(
    st.builds(Requirement, _keys, _operators, st.lists(_values).map(tuple)), max_size=3
).map(Selector.of)
_pods = st.builds(pod, st.just("p"), st.dictionaries(_keys, _values), _namespaces).map(PodInfo.of)
_terms = st.builds(
    AffinityTerm,
    _selectors,
    st.frozensets(_namespaces),
    st.none() | st.just(Selector.parse("team")),
    st.just(HOSTNAME),
)


@given(st.lists(st.tuples(_pods, st.sampled_from(["n0", "n1"]), st.booleans(), _terms), max_size=8))
def test_the_pod_count_index_agrees_with_a_scan(steps):
    cache = cache_of(THREE)
    for uid, (view, name, evicts, asked) in enumerate(steps):
        cache.add(str(uid), view, name)
        if evicts:
            cache.remove(next(iter(cache.assigned_pods)))
        for each in (asked, steps[0][3]):
            scanned = Counter(
                at for p, at in cache.assigned_pods.values() if each.matches(p, cache.namespaces)
            )
            assert cache.matches_by_domain(each) == scanned


@given(st.lists(_terms, max_size=8, unique=True), _pods)
def test_the_term_index_agrees_with_a_scan(terms, view):
    index, known = TermIndex(), cache_of([]).namespaces
    for each in terms:
        index.update(each, "key", 1)
    for each in terms[::3]:
        index.update(each, "key", -1)
    scanned = [each for each in terms if each not in terms[::3] and each.matches(view, known)]
    assert Counter(each for each, _ in index.matching(view, known)) == Counter(scanned)
