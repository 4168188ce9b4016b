"""LeaderWorkerSets, against the API server."""

import pytest

from covey.api import lws_keys
from covey.api.cluster_state import ClusterState
from covey.api.names import ZONE
from covey.api.objects import condition_of, controller_of, has_condition, is_controlled_by, labels_of, uid_of
from covey.api.pods import is_ready, node_of
from covey.api.resources import LEADER_WORKER_SETS, NODES, PODS, PVCS, REVISIONS, SERVICES, STATEFUL_SETS
from covey.api.verbs import Propagation
from covey.controllers.leaderworkerset.planner import RULES
from covey.ops.readiness import readiness
from tests.support.set_cluster import add_node
from tests.support.set_manifests import CLAIM, lws, template
from tests.support.waiting import eventually

GROUP_0 = ["x-0", "x-0-1", "x-0-2"]


async def start(stage, **spec):
    x = await stage.create(lws(**spec))
    await stage.rolled_out(x)
    stage.take_history()
    return x


async def assembled(stage, leader="x-0"):
    await eventually(lambda: lws_keys.ASSEMBLED in stage.pods()[leader]["metadata"]["annotations"])


async def replaced_once(stage, x, names):
    await eventually(lambda: {f"+{name}" for name in names} <= set(stage.history))
    await eventually(lambda: all(map(is_ready, stage.pods().values())))
    await stage.status(x, readyReplicas=2)
    assert sorted(stage.history) == [sign + name for sign in "+-" for name in names]


async def is_ready_for_wait(stage, x):
    snapshot = ClusterState({PODS: (await stage.all(PODS)).values()}, now=0)
    return readiness(await stage.get(x), snapshot).ready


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
async def test_services_and_owners(stage, policy, members):
    x = await start(stage, size=2, policy=policy)
    pods = stage.pods()
    for name, service in (await stage.has(SERVICES, *members)).items():
        spec = service["spec"]
        assert (spec["clusterIP"], spec["publishNotReadyAddresses"]) == ("None", True)
        assert (
            sorted(n for n, pod in pods.items() if spec["selector"].items() <= labels_of(pod).items())
            == members[name]
        )
        assert is_controlled_by(service, pods.get(name, x))
    assert is_controlled_by(pods["x-1"], x)
    assert is_controlled_by(pods["x-1-1"], pods["x-1"])
    await stage.has(STATEFUL_SETS)
    await stage.delete(x)
    for resource in (PODS, SERVICES, REVISIONS):
        await stage.has(resource)


async def test_status_and_scale(stage, served):
    stage.unready.add("x-1-2")
    x = await stage.create(lws())
    status = await stage.status(x, "Progressing", replicas=2, readyReplicas=1, updatedReplicas=2)
    assert (
        status["hpaPodSelector"]
        == "leaderworkerset.sigs.k8s.io/name=x,leaderworkerset.sigs.k8s.io/worker-index=0"
    )
    await served.kubectl("scale", "lws/x", "--replicas=1")
    await stage.status(x, "Available", replicas=1)
    assert "1 groups ready of total 1" in (await stage.event("AllGroupsReady"))["message"]
    await stage.has(PODS, *GROUP_0)
    stage.slow.add("x-0")
    await stage.patch(x, spec=new_version())
    await stage.event("GroupsUpdating")
    await stage.status(x, "UpdateInProgress", readyReplicas=0)
    assert not has_condition(await stage.get(x), "Available")


async def test_burst_counts_groups(stage):
    stage.unready |= {"x-0-1", "x-1-2"}
    x = await stage.create(lws(replicas=4, burst="2"))
    await stage.has(PODS, *GROUP_0, "x-1", "x-1-1", "x-1-2")
    assert [wait.on for wait in await stage.waits(RULES, x)] == [("x-0", "x-1")]
    stage.release("x-1-2")
    await stage.status(x, replicas=4, readyReplicas=3)


async def test_workers_wait_for_a_ready_leader(stage):
    stage.unready.add("x-0")
    x = await stage.create(lws(size=2, spec={"startupPolicy": "LeaderReady"}))
    await stage.status(x, readyReplicas=1)
    await stage.has(PODS, "x-0", "x-1", "x-1-1")
    assert "once x-0 is ready" in str(*await stage.waits(RULES, x))
    stage.release("x-0")
    await stage.rolled_out(x)


async def test_a_new_leader_gets_one_service_that_outlives_the_old_leader(stage):
    x = await start(stage, policy="UniquePerReplica")
    old_leader, services = stage.pods()["x-0"], await stage.all(SERVICES)
    stage.slow |= set(GROUP_0)
    await stage.delete(old_leader)
    await stage.delete(services["x-0"])
    await eventually(lambda: len(stage.history) == 3)
    stage.release(*GROUP_0)
    await replaced_once(stage, x, GROUP_0)
    assert is_controlled_by((await stage.has(SERVICES, "x-0", "x-1"))["x-0"], stage.pods()["x-0"])
    await stage.patch(x, spec={"replicas": 1})
    await stage.has(SERVICES, "x-0")
    await stage.patch(x, spec={"replicas": 0})
    await stage.has(SERVICES)


async def test_a_new_leader_waits_for_slow_workers(stage):
    x = await start(stage)
    stage.slow |= {"x-0-1", "x-0-2"}
    await stage.delete(stage.pods()["x-0"])
    await stage.status(x, replicas=1)
    assert "the earlier Pod x-0-" in str(*await stage.waits(RULES, x))
    stage.release("x-0-1", "x-0-2")
    await replaced_once(stage, x, GROUP_0)


@pytest.mark.parametrize("grace", [None, 0])
@pytest.mark.parametrize(
    ("policy", "replaced"),
    [("RecreateGroupOnPodRestart", GROUP_0), ("RecreateGroupAfterStart", GROUP_0), ("None", ["x-0-1"])],
)
async def test_losing_a_worker(stage, policy, replaced, grace):
    x = await start(stage, restartPolicy=policy)
    if policy != "None":
        await assembled(stage)
    await stage.delete(stage.pods()["x-0-1"], grace=grace)
    await replaced_once(stage, x, replaced)


async def test_an_exclusive_topology_gives_each_group_a_zone(stage):
    x = await stage.create(lws(replicas=3, annotations={lws_keys.EXCLUSIVE: ZONE}))
    await stage.status(x, readyReplicas=2)
    nodes = await stage.all(NODES)
    placed = {
        (name[:3], labels_of(nodes[node_of(p)])[ZONE]) for name, p in stage.pods().items() if node_of(p)
    }
    assert sorted(zone for _, zone in placed) == ["a", "b"]
    assert len(stage.pods()) == 7, "the third leader is unschedulable, and has no workers yet"
    await add_node(stage.client, "extra", "c")
    await stage.rolled_out(x)


async def test_a_surge_keeps_one_group_ready_throughout(stage):
    x = await start(stage, replicas=1, size=2, rollout={"maxSurge": 1, "maxUnavailable": 0})
    stage.unready.add("x-1-1")
    await stage.patch(x, spec=new_version())
    await stage.has(PODS, "x-0", "x-0-1", "x-1", "x-1-1")
    await stage.status(x, "UpdateInProgress", replicas=2, readyReplicas=1)
    assert stage.take_history() == "+x-1 +x-1-1"
    stage.slow.add("x-0")
    stage.release("x-1-1")
    await eventually(lambda: "-x-0-1" in stage.history)
    await stage.status(x, readyReplicas=1, updatedReplicas=1)
    assert not await is_ready_for_wait(stage, x), "the surge group was taken for the finished rollout"
    stage.unready.add("x-0-1")
    stage.release("x-0")
    await stage.status(x, replicas=2, readyReplicas=1, updatedReplicas=2)
    await eventually(lambda: stage.history == ["-x-0", "-x-0-1", "+x-0", "+x-0-1"])
    stage.release("x-0-1")
    await stage.has(PODS, "x-0", "x-0-1")
    await stage.status(x, "Available", replicas=1, readyReplicas=1)
    assert stage.versions() == "22"


async def test_a_restart_below_the_partition_uses_the_old_revision(stage):
    x = await start(stage, size=2, rollout={"partition": 1})
    await stage.patch(
        x, spec={**new_version(size=3), "networkConfig": {"subdomainPolicy": "UniquePerReplica"}}
    )
    await stage.status(x, "Available", readyReplicas=2, updatedReplicas=1)
    stage.take_history()
    await stage.delete(stage.pods()["x-0"])
    await replaced_once(stage, x, ["x-0", "x-0-1"])
    assert (stage.versions(), stage.pods()["x-0-1"]["spec"]["subdomain"]) == ("11222", "x")
    await stage.patch(x, spec={"rolloutStrategy": {"rollingUpdateConfiguration": {"partition": 0}}})
    await stage.rolled_out(x)
    await stage.has(SERVICES, "x", "x-0", "x-1")
    await stage.has(REVISIONS, f"x-{labels_of(stage.pods()['x-0'])[lws_keys.REVISION]}")


@pytest.mark.parametrize(("surge", "size"), [(1, 2), (0, 3)])
async def test_waiting_ends_at_the_partition(stage, surge, size):
    x = await start(stage, replicas=3, size=2, rollout={"partition": 2, "maxSurge": surge})
    await stage.patch(x, spec=new_version(size=size))
    await stage.status(x, "Available", readyReplicas=3 + surge, updatedReplicas=1 + surge)
    assert await is_ready_for_wait(stage, x)


async def restart(stage, *names):
    before = stage.pods()
    for name in names:
        await stage.delete(before[name])
    await eventually(lambda: all(stage.uids().get(n) not in (None, uid_of(before[n])) for n in names))


async def test_a_restart_neither_spreads_a_stuck_rollout_nor_undoes_it(stage):
    x = await start(stage, replicas=4, size=1)
    stage.unready.add("x-2")
    await stage.patch(x, spec=new_version())
    await stage.status(x, updatedReplicas=2, readyReplicas=3)
    stage.unready.add("x-3")
    await restart(stage, "x-3", "x-2", "x-1", "x-0")
    assert stage.versions() == "1122"
    stage.release("x-2", "x-3")
    await stage.rolled_out(x)


async def test_groups_added_with_a_new_template_start_from_it(stage):
    x = await start(stage, size=1)
    stage.unready.add("2")
    await stage.patch(x, spec={"replicas": 5, **new_version()})
    await stage.status(x, replicas=5)
    assert stage.versions() == "11222"


async def test_a_rollout_stuck_on_a_broken_group_says_what_frees_it(stage):
    x = await start(stage, replicas=3, size=1)
    stage.unready.add("x-0")
    stage.release()
    await stage.status(x, readyReplicas=2)
    await stage.patch(x, spec=new_version())
    assert (await stage.event("RolloutStuck"))["message"].endswith("raise maxUnavailable")
    await stage.patch(x, spec={"rolloutStrategy": {"rollingUpdateConfiguration": {"maxUnavailable": 2}}})
    await stage.status(x, updatedReplicas=3)


async def test_claims_outlive_restarts_but_not_scaling(stage):
    policy = {"whenScaled": "Delete", "whenDeleted": "Delete"}
    x = await start(stage, volumeClaimTemplates=[CLAIM], persistentVolumeClaimRetentionPolicy=policy)
    before = await stage.has(PVCS, *(f"data-{name}" for name in stage.pods()))
    await stage.delete(stage.pods()["x-0"])
    await replaced_once(stage, x, GROUP_0)
    await stage.patch(x, spec={"replicas": 1, "leaderWorkerTemplate": {"size": 2}})
    await stage.rolled_out(x)
    after = await stage.has(PVCS, "data-x-0", "data-x-0-1")
    assert all(uid_of(claim) == uid_of(before[name]) for name, claim in after.items())
    await stage.delete(x)
    await stage.has(PVCS)


@pytest.mark.parametrize(("policy", "name"), [("Shared", "x"), ("UniquePerReplica", "x-1")])
async def test_a_users_service_is_left_alone(stage, policy, name):
    metadata = {"name": name, "namespace": "default"}
    theirs = await stage.create({"kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}]}})
    x = await start(stage, policy=policy)
    await stage.status(x, "NameConflict")
    assert f"Service {name} already exists" in (await stage.event("NameConflict"))["message"]
    assert await stage.get(theirs) == theirs
    await stage.delete(theirs)

    async def resolved():
        return condition_of(await stage.get(x), "NameConflict")["status"] == "False"

    await eventually(resolved)
    assert controller_of(await eventually(lambda: stage.get(theirs)))


async def test_one_sets_worker_is_not_anothers_leader(stage):
    x = await start(stage, replicas=1, size=2)
    worker = uid_of(stage.pods()["x-0-1"])
    other = await stage.create(lws("x-0", size=1))
    status = await stage.status(other, "NameConflict", replicas=1)
    assert "Pod x-0-1 already exists and belongs to Pod x-0" in status["conditions"][-1]["message"]
    assert stage.uids()["x-0-1"] == worker
    await stage.delete(x)
    await stage.rolled_out(other)


async def test_a_recreated_set_adopts_its_orphans_without_restarting_them(stage):
    await stage.delete(await start(stage), propagation=Propagation.ORPHAN)
    await stage.has(LEADER_WORKER_SETS)
    x = await stage.create(lws())
    await eventually(lambda: is_controlled_by(stage.pods()["x-1"], x))

    async def service_is_adopted():
        return is_controlled_by((await stage.all(SERVICES))["x"], x)

    await eventually(service_is_adopted)
    assert condition_of({"status": await stage.rolled_out(x)}, "NameConflict") is None
    assert not stage.history
