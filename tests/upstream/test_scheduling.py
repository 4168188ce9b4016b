"""Seeded random pods get the same verdict from kube-scheduler and from covey."""

import random
import subprocess
from contextlib import contextmanager
from unittest.mock import ANY

from covey.api.objects import condition_of, key_of, labels_of, name_of, uid_of
from covey.api.resources import NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS
from covey.api.well_known import HOSTNAME, SELECTED_NODE, ZONE
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_constraints import NodeConstraints
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.pod_info import PodInfo
from covey.scheduler.schedule_one import FitError, schedule_pod
from tests.support.kubernetes import kubernetes
from tests.support.objects import GPU, REQUIRED, expression, far, near, new_object, node, pod, spread, term
from tests.support.programs import program
from tests.support.waiting import eventually

ROOM = {"cpu": "4", "memory": "8Gi", "pods": "4"}
NODES_USED = [
    node("n0", "a", {"rack": "1"}, ROOM | {GPU: "2"}),
    node("n1", "a", {"rack": "2"}, ROOM),
    node("n2", "b", {"rack": "2"}, ROOM, taints=[{"key": "t", "effect": "NoSchedule"}]),
    node("n3", "b", None, ROOM),
    node("n4", None, None, ROOM, unschedulable=True),
]
TOPOLOGIES = (HOSTNAME, ZONE, "rack")
TERM_FIELDS = (
    *[{}] * 4,
    {"labelSelector": {}},
    {"labelSelector": {"matchExpressions": [expression("app", "NotIn", "a", "b")]}},
    {"matchLabelKeys": ["v"]},
    {"mismatchLabelKeys": ["v"]},
    {"namespaces": ["two"]},
    {"namespaceSelector": {}},
    {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "one"}}},
)
SPREAD_FIELDS = (
    {},
    {"minDomains": 4},
    {"nodeTaintsPolicy": "Honor"},
    {"nodeAffinityPolicy": "Ignore"},
    {"matchLabelKeys": ["v"]},
)


def any_pod(chance, name):
    pick = chance.choice

    def terms():
        return [
            term({"app": pick("abc")}, pick(TOPOLOGIES), **pick(TERM_FIELDS)) for _ in range(pick((1, 1, 2)))
        ]

    def some(*options):
        return {key: value for option in options if chance.random() < 0.3 for key, value in option.items()}

    racks = {
        "nodeSelectorTerms": [{"matchExpressions": [expression("rack", pick(("Gt", "Lt", "NotIn")), "1")]}]
    }
    spec = some(
        {"topologySpreadConstraints": spread({"app": pick("abc")}, pick(TOPOLOGIES), **pick(SPREAD_FIELDS))},
        {"nodeSelector": {ZONE: pick("ab")}},
        {"tolerations": [{"key": "t", "operator": "Exists"}]},
        {"wants": pick(({GPU: "1"}, {"cpu": "1500m"}, {"cpu": "3", GPU: "2"}))},
        {"ports": [{"containerPort": 80, "hostPort": 80}]},
    )
    affinity = some(near(*terms()), far(*terms()), {"nodeAffinity": {REQUIRED: racks}})
    return pod(
        name, {"app": pick("abc"), "v": pick("12")}, pick(("one", "one", "two")), affinity=affinity, **spec
    )


@contextmanager
def kube_scheduler(kubeconfig):
    argv = [program("kube-scheduler"), "--kubeconfig", kubeconfig, "--secure-port=0", "--leader-elect=false"]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


async def furnish(client):
    cache = SchedulerCache()
    for name in ("one", "two"):
        cache.namespaces[name] = labels_of(await client.create(NAMESPACES, new_object(NAMESPACES, name)))
        await client.create(SERVICE_ACCOUNTS, new_object(SERVICE_ACCOUNTS, "default", name))
    for each in NODES_USED:
        await client.create(NODES, each)
        await client.patch(NODES, key_of(each), {"spec": {"taints": each["spec"].get("taints")}})
        cache.set_node(name_of(each), NodeInfo.of(each))
    return cache


async def decided(client, asked):
    async def check():
        found = await client.get(PODS, key_of(asked))
        return condition_of(found, "PodScheduled") and found

    await client.create(PODS, asked)
    return await eventually(check)


async def compare(client, cache, asked):
    """covey must allow the node that upstream chose, or refuse in the same words."""
    theirs, view, constraints = (
        await decided(client, asked),
        PodInfo.of(asked),
        NodeConstraints.of(asked["spec"]),
    )
    if chosen := theirs["spec"].get("nodeName"):
        # A claim's node wins whenever it fits, and unlike a selector it changes nothing else.
        claim = {"metadata": {"annotations": {SELECTED_NODE: chosen}}}
        assert schedule_pod(view, constraints, {"claim": claim}, cache) == chosen, asked
        cache.add(uid_of(theirs), view, chosen)
    else:
        message = condition_of(theirs, "PodScheduled")["message"].partition(". ")[0]
        assert schedule_pod(view, constraints, {}, cache) == FitError(f"{message}.", ANY), asked
        await client.delete(PODS, key_of(theirs), grace=0)
    return theirs


async def test_verdicts_agree(tmp_path):
    chance, placed = random.Random(1), 0
    with kubernetes(tmp_path) as kubeconfig:
        async with HttpClient(load_kubeconfig(kubeconfig)) as client:
            cache = await furnish(client)
            with kube_scheduler(kubeconfig):
                for batch in range(20):
                    pods = [await compare(client, cache, any_pod(chance, f"p{batch}-{n}")) for n in range(15)]
                    for each in pods:
                        if uid_of(each) in cache.assigned_pods:
                            placed += 1
                            cache.remove(uid_of(each))
                            await client.delete(PODS, key_of(each), grace=0)
    assert 75 < placed < 225
