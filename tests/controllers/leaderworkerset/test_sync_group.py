import pytest

from covey.api import lws_labels
from covey.api.objects import name_of
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.leaderworkerset.sync_group import MIN_GROUP_AGE_SECONDS
from tests.controllers.common.sets.scenario import READY, RESTARTED
from tests.support.set_manifests import CLAIM, lws, template


def test_a_crash_recreates_the_group_but_not_in_a_hot_loop(fake_cluster):
    fake_cluster.create(lws(size=2))
    fake_cluster.report(READY)
    fake_cluster.report(RESTARTED, "x-0-1")
    assert not fake_cluster.stopping()
    fake_cluster.now += MIN_GROUP_AGE_SECONDS + 0.1
    assert fake_cluster.stopping() == ["x-0", "x-0-1"]
    expected = (
        "Worker pod x-0-1 failed, deleted leader pod x-0 to recreate group 0: "
        "container main of pod x-0-1 restarted after exit code 3"
    )
    assert expected in [event["message"] for event in fake_cluster.process.client.events]


def test_a_group_that_crashes_too_slowly_for_back_off_does_not_hold_up_a_majority(fake_cluster):
    fake_cluster.create(lws(replicas=3, size=1, burst="majority"))
    fake_cluster.now += 60
    assert list(fake_cluster.pods()) == ["x-0", "x-1"]
    fake_cluster.report({"phase": "Running"} | RESTARTED, "x-0")
    assert "x-2" in fake_cluster.pods()


def test_a_group_keeps_its_service_while_it_waits_to_be_recreated(fake_cluster):
    fake_cluster.create(lws(replicas=1, policy="UniquePerReplica"))
    fake_cluster.report(READY | RESTARTED)
    fake_cluster.remove(fake_cluster.all("Service")[0])
    assert (fake_cluster.stopping(), list(map(name_of, fake_cluster.all("Service")))) == ([], ["x-0"])


@pytest.mark.parametrize(
    "manifest",
    [
        lws(replicas=1, restartPolicy="RecreateGroupAfterStart"),
        lws(replicas=1, annotations={lws_labels.RECREATE_AFTER_START: "true"}),
    ],
)
def test_after_start_spares_a_group_while_a_pod_is_pending(fake_cluster, manifest):
    fake_cluster.create(manifest)
    fake_cluster.report(READY | RESTARTED, "x-0", "x-0-1")
    fake_cluster.now += 60
    assert not fake_cluster.stopping()
    fake_cluster.report(READY, "x-0-2")
    assert len(fake_cluster.stopping()) == 3


def test_a_worker_lost_while_the_controller_was_down_restarts_its_group(fake_cluster):
    fake_cluster.create(lws(size=2))
    fake_cluster.report(READY)
    worker = fake_cluster.pods()["x-1-1"]
    fake_cluster.process.kill()
    fake_cluster.remove(worker)
    fake_cluster.start(LeaderWorkerSetController)
    assert fake_cluster.stopping() == ["x-1"]


@pytest.mark.parametrize("failed", [False, True])
def test_a_group_whose_revision_was_deleted_is_rebuilt_when_it_needs_a_worker(fake_cluster, failed):
    x = fake_cluster.create(lws(replicas=1, size=2, restartPolicy="None", rollout={"partition": 1}))
    fake_cluster.report(READY)
    [revision] = fake_cluster.all("ControllerRevision")
    fake_cluster.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    fake_cluster.remove(revision)
    assert not fake_cluster.stopping()
    if failed:
        fake_cluster.report({"phase": "Failed"}, "x-0-1")
    else:
        fake_cluster.remove(fake_cluster.pods()["x-0-1"])
    assert fake_cluster.stopping() == ["x-0"]


@pytest.mark.parametrize(
    ("replicas", "version", "kept"),
    [(1, "1", False), (2, "1", True), (1, "2", True)],
    ids=["scaled away", "still wanted", "now a surge group"],
)
def test_the_claims_of_a_group_that_is_restarting(fake_cluster, replicas, version, kept):
    storage = {
        "volumeClaimTemplates": [CLAIM],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    }
    x = fake_cluster.create(lws(size=2, rollout={"maxSurge": 1, "maxUnavailable": 0}, **storage))
    fake_cluster.report(READY)
    fake_cluster.delete(fake_cluster.pods()["x-1"])
    assert fake_cluster.stopping() == ["x-1", "x-1-1"]
    group = {"workerTemplate": template(version)}
    fake_cluster.patch(x, {"spec": {"replicas": replicas, "leaderWorkerTemplate": group}})
    pods = fake_cluster.pods()
    for name in fake_cluster.stopping():
        fake_cluster.remove(pods[name])
    fake_cluster.collect_garbage()
    expected = ["data-x-0", "data-x-0-1", *(["data-x-1", "data-x-1-1"] if kept else [])]
    assert list(map(name_of, fake_cluster.all("PersistentVolumeClaim"))) == expected


def test_workers_wait_for_the_label_of_their_leaders_node(fake_cluster):
    node = fake_cluster.create({"kind": "Node", "metadata": {"name": "node"}})
    fake_cluster.create(lws(replicas=1, size=2, annotations={lws_labels.EXCLUSIVE: "rack"}))
    fake_cluster.report(READY)
    assert "has no label rack" in fake_cluster.warnings()["NoTopology"]
    fake_cluster.patch(node, {"metadata": {"labels": {"rack": "r1"}}})
    assert fake_cluster.pods()["x-0-1"]["spec"]["nodeSelector"] == {"rack": "r1"}
