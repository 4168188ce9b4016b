"""The names of a LeaderWorkerSet's pods, as its pods see them."""

import json
from itertools import pairwise

from covey.api.objects import is_terminating, name_of, uid_of
from covey.api.pods import ip_of
from tests.e2e.workloads.examples import example
from tests.support.set_manifests import lws, template
from tests.support.waiting import until

SHARED, UNIQUE, LEADERS_SHARED = "Shared", "UniquePerReplica", "LeadersSharedWorkersDedicated"
NAMES = {
    SHARED: {"x-0.x", "x-0-1.x", "x-1.x", "x-1-1.x"},
    UNIQUE: {"x-0.x-0", "x-0-1.x-0", "x-1.x-1", "x-1-1.x-1"},
    LEADERS_SHARED: {"x-0.x", "x-0-1.x-0", "x-1.x", "x-1-1.x-1"},
}
RESOLVE = """
import json, socket, sys
def addresses(name):
    try:
        return sorted(socket.gethostbyname_ex(name)[2])
    except OSError:
        return None
print(json.dumps({name: found for name in sys.argv[1:] if (found := addresses(name))}))
"""


def resolve(cluster, namespace, pod, names):
    return json.loads(cluster.exec(pod, "python3", "-c", RESOLVE, *names, namespace=namespace).stdout)


def pods_by_name(cluster, namespace):
    return {
        name_of(pod): pod
        for pod in cluster.list("pods", "leaderworkerset.sigs.k8s.io/name", namespace=namespace)
    }


def manifest(policy, partition=0, grace=0):
    pods = template(terminationGracePeriodSeconds=grace)
    obj = lws(size=2, policy=policy, rollout={"partition": partition}, workerTemplate=pods)
    del obj["metadata"]["namespace"]
    return obj


def test_the_example(cluster, namespace):
    cluster.apply(example("service-per-replica"), namespace=namespace)
    cluster.wait(namespace=namespace)
    joined = {f"team-1-{w}.team-1.{namespace}.svc.cluster.local has joined" for w in (1, 2)}
    until(lambda: set(cluster.logs("team-1", namespace=namespace).splitlines()) == joined)
    ips = {name: ip_of(pod) for name, pod in pods_by_name(cluster, namespace).items()}
    assert resolve(cluster, namespace, "team-0-1", ["team", "team-1"]) == {
        "team": sorted([ips["team-0"], ips["team-1"]]),
        "team-1": sorted([ips["team-1-1"], ips["team-1-2"]]),
    }


def test_names_under_each_policy_and_across_every_change(cluster, namespace):
    observer = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "observer"}}
    cluster.apply(
        {**observer, "spec": template(terminationGracePeriodSeconds=0)["spec"]}, namespace=namespace
    )

    def roll_to(policy, partition, expected):
        cluster.apply(manifest(policy, partition), namespace=namespace)
        cluster.wait("lws/x", "pod/observer", namespace=namespace)
        pods = pods_by_name(cluster, namespace)
        answers = resolve(cluster, namespace, "observer", set().union(*NAMES.values()))
        assert answers == {name: [ip_of(pods[name.partition(".")[0]])] for name in expected}

    roll_to(SHARED, 0, NAMES[SHARED])
    for old, new in pairwise([SHARED, UNIQUE, LEADERS_SHARED, SHARED, LEADERS_SHARED, UNIQUE, SHARED]):
        halfway = {n for n in NAMES[old] if n.startswith("x-0")} | {
            n for n in NAMES[new] if n.startswith("x-1")
        }
        roll_to(new, 1, halfway)
        roll_to(new, 0, NAMES[new])
        address = cluster.exec("x-1-1", "printenv", "LWS_LEADER_ADDRESS", namespace=namespace).stdout
        assert address == f"x-1.{'x-1' if new == UNIQUE else 'x'}.{namespace}\n"


def test_deleting_a_leader_replaces_its_slow_group_once(cluster, namespace):
    obj = manifest(UNIQUE, grace=10)
    slow_worker = (
        '[ "$LWS_WORKER_INDEX" = 0 ] || d=3; trap "sleep ${d:-0}; exit" TERM; echo up; sleep infinity & wait'
    )
    obj["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]["containers"][0]["command"] = [
        "sh",
        "-c",
        slow_worker,
    ]
    cluster.apply(obj, namespace=namespace)
    cluster.wait(namespace=namespace)
    until(lambda: cluster.logs("x-0-1", namespace=namespace))
    seen = {name: {uid_of(pod)} for name, pod in pods_by_name(cluster, namespace).items()}
    cluster.delete("x-0", namespace=namespace)

    def replaced():
        pods = pods_by_name(cluster, namespace)
        for name, pod in pods.items():
            seen[name].add(uid_of(pod))
        return len(seen["x-0-1"]) > 1 and not any(map(is_terminating, pods.values()))

    until(replaced)
    cluster.wait(namespace=namespace)
    assert replaced()
    assert {name: len(uids) for name, uids in seen.items()} == {"x-0": 2, "x-0-1": 2, "x-1": 1, "x-1-1": 1}
