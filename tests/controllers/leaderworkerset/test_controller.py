"""LeaderWorkerSets, against the API server."""

import pytest

from covey.api import lws_labels
from covey.api.cluster_state import ClusterState
from covey.api.objects import condition_of, controller_of, has_condition, is_controlled_by, labels_of, uid_of
from covey.api.pods import is_ready, node_of
from covey.api.resources import (
    CONTROLLER_REVISIONS,
    LEADER_WORKER_SETS,
    NODES,
    PODS,
    PVCS,
    SERVICES,
    STATEFUL_SETS,
)
from covey.api.verbs import Propagation
from covey.api.well_known import ZONE
from covey.controllers.leaderworkerset.planner import PLANNER
from covey.ops.readiness import readiness
from tests.support.set_cluster import add_node
from tests.support.set_manifests import CLAIM, lws, template
from tests.support.waiting import eventually

GROUP_0 = ["x-0", "x-0-1", "x-0-2"]


async def start(set_cluster, **spec):
    x = await set_cluster.create(lws(**spec))
    await set_cluster.rolled_out(x)
    set_cluster.take_history()
    return x


async def assembled(set_cluster, leader="x-0"):
    await eventually(lambda: lws_labels.ASSEMBLED in set_cluster.pods()[leader]["metadata"]["annotations"])


async def replaced_once(set_cluster, x, names):
    await eventually(lambda: {f"+{name}" for name in names} <= set(set_cluster.history))
    await eventually(lambda: all(map(is_ready, set_cluster.pods().values())))
    await set_cluster.status(x, readyReplicas=2)
    assert sorted(set_cluster.history) == [sign + name for sign in "+-" for name in names]


async def is_ready_for_wait(set_cluster, x):
    snapshot = ClusterState({PODS: (await set_cluster.all(PODS)).values()}, now=0)
    return readiness(await set_cluster.get(x), snapshot).ready


def new_version(version="2", **group):
    return {"leaderWorkerTemplate": {"workerTemplate": template(version), **group}}


@pytest.mark.parametrize(
    ("policy", "members"),
    [
        ("Shared", {"x": ["x-0", "x-0-1", "x-1", "x-1-1"]}),
        ("UniquePerReplica", {"x-0": ["x-0", "x-0-1"], "x-1": ["x-1", "x-1-1"]}),
        ("LeadersSharedWorkersDedicated", {"x": ["x-0", "x-1"], "x-0": ["x-0-1"], "x-1": ["x-1-1"]}),
    ],
)
async def test_services_and_owners(set_cluster, policy, members):
    x = await start(set_cluster, size=2, policy=policy)
    pods = set_cluster.pods()
    for name, service in (await set_cluster.has(SERVICES, *members)).items():
        spec = service["spec"]
        assert (spec["clusterIP"], spec["publishNotReadyAddresses"]) == ("None", True)
        assert (
            sorted(n for n, pod in pods.items() if spec["selector"].items() <= labels_of(pod).items())
            == members[name]
        )
        assert is_controlled_by(service, pods.get(name, x))
    assert is_controlled_by(pods["x-1"], x)
    assert is_controlled_by(pods["x-1-1"], pods["x-1"])
    await set_cluster.has(STATEFUL_SETS)
    await set_cluster.delete(x)
    for resource in (PODS, SERVICES, CONTROLLER_REVISIONS):
        await set_cluster.has(resource)


async def test_status_and_scale(set_cluster, served):
    set_cluster.unready.add("x-1-2")
    x = await set_cluster.create(lws())
    status = await set_cluster.status(x, "Progressing", replicas=2, readyReplicas=1, updatedReplicas=2)
    assert (
        status["hpaPodSelector"]
        == "leaderworkerset.sigs.k8s.io/name=x,leaderworkerset.sigs.k8s.io/worker-index=0"
    )
    await served.kubectl("scale", "lws/x", "--replicas=1")
    await set_cluster.status(x, "Available", replicas=1)
    assert "1 groups ready of total 1" in (await set_cluster.event("AllGroupsReady"))["message"]
    await set_cluster.has(PODS, *GROUP_0)
    set_cluster.slow.add("x-0")
    await set_cluster.patch(x, spec=new_version())
    await set_cluster.event("GroupsUpdating")
    await set_cluster.status(x, "UpdateInProgress", readyReplicas=0)
    assert not has_condition(await set_cluster.get(x), "Available")


async def test_burst_counts_groups(set_cluster):
    set_cluster.unready |= {"x-0-1", "x-1-2"}
    x = await set_cluster.create(lws(replicas=4, burst="2"))
    await set_cluster.has(PODS, *GROUP_0, "x-1", "x-1-1", "x-1-2")
    assert [wait.on for wait in await set_cluster.waits(PLANNER, x)] == [("x-0", "x-1")]
    set_cluster.release("x-1-2")
    await set_cluster.status(x, replicas=4, readyReplicas=3)


async def test_workers_wait_for_a_ready_leader(set_cluster):
    set_cluster.unready.add("x-0")
    x = await set_cluster.create(lws(size=2, spec={"startupPolicy": "LeaderReady"}))
    await set_cluster.status(x, readyReplicas=1)
    await set_cluster.has(PODS, "x-0", "x-1", "x-1-1")
    assert "once x-0 is ready" in str(*await set_cluster.waits(PLANNER, x))
    set_cluster.release("x-0")
    await set_cluster.rolled_out(x)


async def test_a_new_leader_gets_one_service_that_outlives_the_old_leader(set_cluster):
    x = await start(set_cluster, policy="UniquePerReplica")
    old_leader, services = set_cluster.pods()["x-0"], await set_cluster.all(SERVICES)
    set_cluster.slow |= set(GROUP_0)
    await set_cluster.delete(old_leader)
    await set_cluster.delete(services["x-0"])
    await eventually(lambda: len(set_cluster.history) == 3)
    set_cluster.release(*GROUP_0)
    await replaced_once(set_cluster, x, GROUP_0)
    assert is_controlled_by((await set_cluster.has(SERVICES, "x-0", "x-1"))["x-0"], set_cluster.pods()["x-0"])
    await set_cluster.patch(x, spec={"replicas": 1})
    await set_cluster.has(SERVICES, "x-0")
    await set_cluster.patch(x, spec={"replicas": 0})
    await set_cluster.has(SERVICES)


async def test_a_new_leader_waits_for_slow_workers(set_cluster):
    x = await start(set_cluster)
    set_cluster.slow |= {"x-0-1", "x-0-2"}
    await set_cluster.delete(set_cluster.pods()["x-0"])
    await set_cluster.status(x, replicas=1)
    assert "the earlier Pod x-0-" in str(*await set_cluster.waits(PLANNER, x))
    set_cluster.release("x-0-1", "x-0-2")
    await replaced_once(set_cluster, x, GROUP_0)


@pytest.mark.parametrize("grace", [None, 0])
@pytest.mark.parametrize(
    ("policy", "replaced"),
    [("RecreateGroupOnPodRestart", GROUP_0), ("RecreateGroupAfterStart", GROUP_0), ("None", ["x-0-1"])],
)
async def test_losing_a_worker(set_cluster, policy, replaced, grace):
    x = await start(set_cluster, restartPolicy=policy)
    if policy != "None":
        await assembled(set_cluster)
    await set_cluster.delete(set_cluster.pods()["x-0-1"], grace=grace)
    await replaced_once(set_cluster, x, replaced)


async def test_an_exclusive_topology_gives_each_group_a_zone(set_cluster):
    x = await set_cluster.create(lws(replicas=3, annotations={lws_labels.EXCLUSIVE: ZONE}))
    await set_cluster.status(x, readyReplicas=2)
    nodes = await set_cluster.all(NODES)
    placed = {
        (name[:3], labels_of(nodes[node_of(p)])[ZONE]) for name, p in set_cluster.pods().items() if node_of(p)
    }
    assert sorted(zone for _, zone in placed) == ["a", "b"]
    assert len(set_cluster.pods()) == 7, "the third leader is unschedulable, and has no workers yet"
    await add_node(set_cluster.client, "extra", "c")
    await set_cluster.rolled_out(x)


async def test_a_surge_keeps_one_group_ready_throughout(set_cluster):
    x = await start(set_cluster, replicas=1, size=2, rollout={"maxSurge": 1, "maxUnavailable": 0})
    set_cluster.unready.add("x-1-1")
    await set_cluster.patch(x, spec=new_version())
    await set_cluster.has(PODS, "x-0", "x-0-1", "x-1", "x-1-1")
    await set_cluster.status(x, "UpdateInProgress", replicas=2, readyReplicas=1)
    assert set_cluster.take_history() == "+x-1 +x-1-1"
    set_cluster.slow.add("x-0")
    set_cluster.release("x-1-1")
    await eventually(lambda: "-x-0-1" in set_cluster.history)
    await set_cluster.status(x, readyReplicas=1, updatedReplicas=1)
    assert not await is_ready_for_wait(set_cluster, x), "the surge group was taken for the finished rollout"
    set_cluster.unready.add("x-0-1")
    set_cluster.release("x-0")
    await set_cluster.status(x, replicas=2, readyReplicas=1, updatedReplicas=2)
    await eventually(lambda: set_cluster.history == ["-x-0", "-x-0-1", "+x-0", "+x-0-1"])
    set_cluster.release("x-0-1")
    await set_cluster.has(PODS, "x-0", "x-0-1")
    await set_cluster.status(x, "Available", replicas=1, readyReplicas=1)
    assert set_cluster.versions() == "22"


async def test_a_restart_below_the_partition_uses_the_old_revision(set_cluster):
    x = await start(set_cluster, size=2, rollout={"partition": 1})
    await set_cluster.patch(
        x, spec={**new_version(size=3), "networkConfig": {"subdomainPolicy": "UniquePerReplica"}}
    )
    await set_cluster.status(x, "Available", readyReplicas=2, updatedReplicas=1)
    set_cluster.take_history()
    await set_cluster.delete(set_cluster.pods()["x-0"])
    await replaced_once(set_cluster, x, ["x-0", "x-0-1"])
    assert (set_cluster.versions(), set_cluster.pods()["x-0-1"]["spec"]["subdomain"]) == ("11222", "x")
    await set_cluster.patch(x, spec={"rolloutStrategy": {"rollingUpdateConfiguration": {"partition": 0}}})
    await set_cluster.rolled_out(x)
    await set_cluster.has(SERVICES, "x", "x-0", "x-1")
    await set_cluster.has(
        CONTROLLER_REVISIONS, f"x-{labels_of(set_cluster.pods()['x-0'])[lws_labels.REVISION]}"
    )


@pytest.mark.parametrize(("surge", "size"), [(1, 2), (0, 3)])
async def test_waiting_ends_at_the_partition(set_cluster, surge, size):
    x = await start(set_cluster, replicas=3, size=2, rollout={"partition": 2, "maxSurge": surge})
    await set_cluster.patch(x, spec=new_version(size=size))
    await set_cluster.status(x, "Available", readyReplicas=3 + surge, updatedReplicas=1 + surge)
    assert await is_ready_for_wait(set_cluster, x)


async def restart(set_cluster, *names):
    before = set_cluster.pods()
    for name in names:
        await set_cluster.delete(before[name])
    await eventually(lambda: all(set_cluster.uids().get(n) not in (None, uid_of(before[n])) for n in names))


async def test_a_restart_neither_spreads_a_stuck_rollout_nor_undoes_it(set_cluster):
    x = await start(set_cluster, replicas=4, size=1)
    set_cluster.unready.add("x-2")
    await set_cluster.patch(x, spec=new_version())
    await set_cluster.status(x, updatedReplicas=2, readyReplicas=3)
    set_cluster.unready.add("x-3")
    await restart(set_cluster, "x-3", "x-2", "x-1", "x-0")
    assert set_cluster.versions() == "1122"
    set_cluster.release("x-2", "x-3")
    await set_cluster.rolled_out(x)


async def test_groups_added_with_a_new_template_start_from_it(set_cluster):
    x = await start(set_cluster, size=1)
    set_cluster.unready.add("2")
    await set_cluster.patch(x, spec={"replicas": 5, **new_version()})
    await set_cluster.status(x, replicas=5)
    assert set_cluster.versions() == "11222"


async def test_a_rollout_stuck_on_a_broken_group_says_what_frees_it(set_cluster):
    x = await start(set_cluster, replicas=3, size=1)
    set_cluster.unready.add("x-0")
    set_cluster.release()
    await set_cluster.status(x, readyReplicas=2)
    await set_cluster.patch(x, spec=new_version())
    remedy = "raise maxUnavailable, but only if ready groups can be spared, since they may go first"
    assert (await set_cluster.event("RolloutStuck"))["message"].endswith(remedy)
    await set_cluster.patch(
        x, spec={"rolloutStrategy": {"rollingUpdateConfiguration": {"maxUnavailable": 2}}}
    )
    await set_cluster.status(x, updatedReplicas=3)


async def test_claims_outlive_restarts_but_not_scaling(set_cluster):
    policy = {"whenScaled": "Delete", "whenDeleted": "Delete"}
    x = await start(set_cluster, volumeClaimTemplates=[CLAIM], persistentVolumeClaimRetentionPolicy=policy)
    before = await set_cluster.has(PVCS, *(f"data-{name}" for name in set_cluster.pods()))
    await set_cluster.delete(set_cluster.pods()["x-0"])
    await replaced_once(set_cluster, x, GROUP_0)
    await set_cluster.patch(x, spec={"replicas": 1, "leaderWorkerTemplate": {"size": 2}})
    await set_cluster.rolled_out(x)
    after = await set_cluster.has(PVCS, "data-x-0", "data-x-0-1")
    assert all(uid_of(claim) == uid_of(before[name]) for name, claim in after.items())
    await set_cluster.delete(x)
    await set_cluster.has(PVCS)


@pytest.mark.parametrize(("policy", "name"), [("Shared", "x"), ("UniquePerReplica", "x-1")])
async def test_a_users_service_is_left_alone(set_cluster, policy, name):
    metadata = {"name": name, "namespace": "default"}
    theirs = await set_cluster.create(
        {"kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}]}}
    )
    x = await start(set_cluster, policy=policy)
    await set_cluster.status(x, "NameConflict")
    assert f"Service {name} already exists" in (await set_cluster.event("NameConflict"))["message"]
    assert await set_cluster.get(theirs) == theirs
    await set_cluster.delete(theirs)

    async def resolved():
        return condition_of(await set_cluster.get(x), "NameConflict")["status"] == "False"

    await eventually(resolved)
    assert controller_of(await eventually(lambda: set_cluster.get(theirs)))


async def test_one_sets_worker_is_not_anothers_leader(set_cluster):
    x = await start(set_cluster, replicas=1, size=2)
    worker = uid_of(set_cluster.pods()["x-0-1"])
    other = await set_cluster.create(lws("x-0", size=1))
    status = await set_cluster.status(other, "NameConflict", replicas=1)
    assert "Pod x-0-1 already exists and belongs to Pod x-0" in status["conditions"][-1]["message"]
    assert set_cluster.uids()["x-0-1"] == worker
    await set_cluster.delete(x)
    await set_cluster.rolled_out(other)


async def test_a_recreated_set_adopts_its_orphans_without_restarting_them(set_cluster):
    await set_cluster.delete(await start(set_cluster), propagation=Propagation.ORPHAN)
    await set_cluster.has(LEADER_WORKER_SETS)
    x = await set_cluster.create(lws())
    await eventually(lambda: is_controlled_by(set_cluster.pods()["x-1"], x))

    async def service_is_adopted():
        return is_controlled_by((await set_cluster.all(SERVICES))["x"], x)

    await eventually(service_is_adopted)
    assert condition_of({"status": await set_cluster.rolled_out(x)}, "NameConflict") is None
    assert not set_cluster.history
