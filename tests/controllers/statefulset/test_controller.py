"""StatefulSets, against the API server."""

import time

import pytest

from covey.api.errors import Invalid
from covey.api.objects import condition_of, controller_of, labels_of, parse_time, uid_of, with_metadata
from covey.api.resources import CONTROLLER_REVISIONS, PODS, PVCS, SERVICES, STATEFUL_SETS
from covey.api.verbs import Propagation
from covey.api.well_known import BURST_ALPHA, POD_NAME
from covey.controllers.statefulset.planner import PLANNER
from covey.controllers.statefulset.spec import StatefulSet
from tests.support.set_manifests import CLAIM, statefulset, template
from tests.support.waiting import eventually


async def start(set_cluster, **spec):
    web = await set_cluster.create(statefulset(**spec))
    await set_cluster.rolled_out(web)
    set_cluster.take_history()
    return web


async def test_ordered_pods_start_upwards_and_stop_downwards(set_cluster):
    set_cluster.unready.add("web-1")
    web = await set_cluster.create(statefulset())
    await set_cluster.status(web, replicas=2, readyReplicas=1)
    set_cluster.release("web-1")
    await set_cluster.rolled_out(web)
    await set_cluster.patch(web, spec={"template": template("2")})
    await set_cluster.rolled_out(web)
    await set_cluster.patch(web, spec={"replicas": 0})
    await set_cluster.rolled_out(web)
    assert set_cluster.take_history() == (
        "+web-0 +web-1 +web-2 -web-2 +web-2 -web-1 +web-1 -web-0 +web-0 -web-2 -web-1 -web-0"
    )


async def test_a_held_pod_names_the_one_it_waits_for(set_cluster):
    set_cluster.unready.add("web-1")
    web = await set_cluster.create(statefulset())
    await set_cluster.status(web, replicas=2, readyReplicas=1)
    [wait] = await set_cluster.waits(PLANNER, web)
    assert (str(wait), wait.on) == (
        "web-2 cannot start until web-1 is available: they start one by one",
        ("web-1",),
    )


async def test_a_terminating_pod_is_not_counted_as_ready(set_cluster):
    web = await start(set_cluster)
    set_cluster.slow.add("web-2")
    await set_cluster.delete(set_cluster.pods()["web-2"])
    await set_cluster.status(web, replicas=3, readyReplicas=2, availableReplicas=2)


async def test_burst_by_its_older_annotation(set_cluster):
    set_cluster.unready.add("1")
    web = await set_cluster.create(with_metadata(statefulset(replicas=7), annotations={BURST_ALPHA: "2"}))
    await set_cluster.status(web, replicas=2)
    [wait] = await set_cluster.waits(PLANNER, web)
    assert str(wait) == (
        "web-2, web-3, web-4 and 2 more cannot start until one of web-0, web-1 is available: covey/burst is 2"
    )
    await set_cluster.patch(web, metadata={"annotations": {"covey/burst": "majority"}})
    await set_cluster.status(web, replicas=4)


@pytest.mark.parametrize("service", [{}, {"serviceName": ""}, {"serviceName": "absent"}])
async def test_a_set_needs_no_service(set_cluster, service):
    own_name = template(hostname="mine", subdomain="mine")
    await start(set_cluster, replicas=1, template=own_name, volumeClaimTemplates=[CLAIM], **service)
    spec = set_cluster.pods()["web-0"]["spec"]
    assert (spec["hostname"], spec.get("subdomain", "")) == ("web-0", service.get("serviceName", ""))
    await set_cluster.has(PVCS, "data-web-0")
    await set_cluster.has(SERVICES)


async def test_a_rollout_stuck_on_a_bad_template_names_the_pod_to_delete(set_cluster):
    web = await start(set_cluster)
    before = set_cluster.uids()
    await set_cluster.patch(web, spec={"template": template("broken")})
    await set_cluster.status(web, updatedReplicas=1, readyReplicas=2)
    await set_cluster.patch(web, spec={"template": template()})
    event = await set_cluster.event("RolloutStuck")
    remedy = "if that lasts, delete pod web-2, unless its log shows that it is recovering data"
    assert (event["type"], event["message"].endswith(remedy)) == ("Warning", True)
    assert [wait.remedy for wait in await set_cluster.waits(PLANNER, web)] == [remedy]
    assert set_cluster.versions() == "11broken"
    await set_cluster.delete(set_cluster.pods()["web-2"])
    await set_cluster.rolled_out(web)
    assert [set_cluster.uids()[name] == uid for name, uid in sorted(before.items())] == [True, True, False]


async def test_a_name_of_52_characters_runs(set_cluster):
    await start(set_cluster, name="n" * 52, replicas=1)
    assert len(labels_of(set_cluster.pods()["n" * 52 + "-0"])["controller-revision-hash"]) == 63


@pytest.mark.parametrize("length", [53, 57, 60])
async def test_a_longer_name_is_refused_with_the_limit(client, length):
    with pytest.raises(Invalid, match=r"metadata\.name.*52"):
        await client.create(STATEFUL_SETS, statefulset("n" * length))


def test_a_revision_name_never_changes():
    """If it did, upgrading covey would roll every set."""
    assert StatefulSet.read(statefulset()).revision == "web-68e6db2982"


async def test_pods_below_the_partition_are_rebuilt_from_the_old_template(set_cluster):
    web = await start(set_cluster, ordinals={"start": 5}, updateStrategy={"rollingUpdate": {"partition": 2}})
    await set_cluster.patch(web, spec={"template": template("2")})
    await set_cluster.status(web, readyReplicas=3, currentReplicas=2, updatedReplicas=1)
    await set_cluster.delete(set_cluster.pods()["web-5"])
    await eventually(lambda: set_cluster.history[-1] == "+web-5")
    assert set_cluster.versions() == "112"
    await set_cluster.patch(web, spec={"updateStrategy": {"rollingUpdate": {"partition": 0}}})
    status = await set_cluster.rolled_out(web)
    assert status["currentRevision"] == status["updateRevision"]


async def test_on_delete_replaces_only_what_is_deleted(set_cluster):
    web = await start(set_cluster, updateStrategy={"type": "OnDelete"})
    await set_cluster.patch(web, spec={"template": template("2")})
    await set_cluster.status(web, updatedReplicas=0)
    await set_cluster.delete(set_cluster.pods()["web-1"])
    await set_cluster.status(web, readyReplicas=3, updatedReplicas=1)
    assert (set_cluster.take_history(), set_cluster.versions()) == ("-web-1 +web-1", "121")


async def test_the_next_pod_waits_for_min_ready_seconds(set_cluster):
    web = await set_cluster.create(statefulset(replicas=2, minReadySeconds=1))
    await set_cluster.status(web, replicas=2)
    assert (
        time.time()
        >= parse_time(condition_of(set_cluster.pods()["web-0"], "Ready")["lastTransitionTime"]) + 1
    )


@pytest.mark.parametrize("phase", ["Failed", "Succeeded"])
async def test_a_finished_pod_is_replaced(set_cluster, phase):
    await start(set_cluster)
    await set_cluster.report("web-1", phase=phase)
    await eventually(lambda: set_cluster.history == ["-web-1", "+web-1"])


async def test_history_is_trimmed_to_its_limit(set_cluster):
    web, revisions = await start(set_cluster, replicas=1, revisionHistoryLimit=1), []
    for version in "234":
        await set_cluster.patch(web, spec={"template": template(version)})
        revisions.append((await set_cluster.rolled_out(web))["updateRevision"])
    await set_cluster.has(CONTROLLER_REVISIONS, *revisions[1:])


@pytest.mark.parametrize(
    ("scaled", "deleted", "after_scaling", "after_deleting"),
    [
        ("Retain", "Retain", "01", "01"),
        ("Delete", "Retain", "0", "0"),
        ("Retain", "Delete", "01", ""),
        ("Delete", "Delete", "0", ""),
    ],
)
async def test_claim_retention(set_cluster, scaled, deleted, after_scaling, after_deleting):
    web = await start(set_cluster, replicas=2, volumeClaimTemplates=[CLAIM])
    first = uid_of((await set_cluster.all(PVCS))["data-web-0"])
    policy = {"whenScaled": scaled, "whenDeleted": deleted}
    await set_cluster.patch(
        web, spec={"persistentVolumeClaimRetentionPolicy": policy, "template": template("2")}
    )
    await set_cluster.rolled_out(web)
    await set_cluster.patch(web, spec={"replicas": 1})
    await set_cluster.rolled_out(web)
    claims = await set_cluster.has(PVCS, *(f"data-web-{i}" for i in after_scaling))
    assert (uid_of(claims["data-web-0"]), labels_of(claims["data-web-0"])) == (first, {"app": "web"})
    await set_cluster.delete(web)
    await set_cluster.has(PODS)
    await set_cluster.has(PVCS, *(f"data-web-{i}" for i in after_deleting))


async def test_a_pod_whose_claim_was_deleted_gets_a_new_one(set_cluster):
    web = await start(set_cluster, replicas=1, volumeClaimTemplates=[CLAIM])
    claim = (await set_cluster.all(PVCS))["data-web-0"]
    await set_cluster.delete(claim)
    await set_cluster.delete(set_cluster.pods()["web-0"])
    await eventually(lambda: "+web-0" in set_cluster.history)
    await set_cluster.rolled_out(web)
    assert uid_of(await set_cluster.get(claim)) != uid_of(claim)


async def test_a_recreated_set_adopts_its_orphans_without_restarting_them(set_cluster):
    await set_cluster.delete(await start(set_cluster), propagation=Propagation.ORPHAN)
    await set_cluster.has(STATEFUL_SETS)
    web = await set_cluster.create(statefulset())
    await set_cluster.rolled_out(web)
    await eventually(lambda: all(map(controller_of, set_cluster.pods().values())))
    adopted = [*set_cluster.pods().values(), *(await set_cluster.all(CONTROLLER_REVISIONS)).values()]
    assert [controller_of(obj)["uid"] for obj in adopted] == [uid_of(web)] * 4
    assert not set_cluster.history


async def test_a_pod_that_leaves_the_selector_is_released_and_keeps_its_name(set_cluster):
    web = await start(set_cluster, replicas=1)
    await set_cluster.patch(set_cluster.pods()["web-0"], metadata={"labels": {"app": "debug"}})
    assert "Pod web-0 already exists" in (await set_cluster.event("NameConflict"))["message"]
    assert controller_of(set_cluster.pods()["web-0"]) is None
    await set_cluster.delete(set_cluster.pods()["web-0"])
    await eventually(lambda: "+web-0" in set_cluster.history)
    await set_cluster.rolled_out(web)


async def test_identity_labels_are_restored(set_cluster):
    await start(set_cluster, replicas=1)
    await set_cluster.patch(set_cluster.pods()["web-0"], metadata={"labels": {POD_NAME: None}})
    await eventually(lambda: labels_of(set_cluster.pods()["web-0"]).get(POD_NAME) == "web-0")


async def test_kubectl_rollout(set_cluster, served):
    web = await start(set_cluster, replicas=2)

    async def rollout(*args):
        return (await served.kubectl("rollout", args[0], "statefulset/web", *args[1:])).stdout

    cause = {"annotations": {"kubernetes.io/change-cause": "try two"}}
    await set_cluster.patch(web, metadata=cause, spec={"template": template("2")})
    assert "complete" in await rollout("status", "--timeout=30s")
    assert set_cluster.versions() == "22"
    assert (await rollout("history")).split()[3:] == ["1", "<none>", "2", "try", "two"]
    assert "version=1" in await rollout("history", "--revision=1")
    assert "skipped rollback" in await rollout("undo", "--to-revision=2")
    assert "rolled back" in await rollout("undo")
    await set_cluster.rolled_out(web)
    assert set_cluster.versions() == "11"
    assert sorted(
        revision["revision"] for revision in (await set_cluster.all(CONTROLLER_REVISIONS)).values()
    ) == [2, 3]
    set_cluster.take_history()
    await rollout("restart")
    await set_cluster.rolled_out(web)
    assert set_cluster.take_history() == "-web-1 +web-1 -web-0 +web-0"
