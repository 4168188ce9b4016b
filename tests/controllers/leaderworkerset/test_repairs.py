"""What a user's edits and deletions do to a LeaderWorkerSet."""

import pytest

from covey.api import lws_labels
from covey.api.objects import (
    annotations_of,
    has_condition,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    uid_of,
)
from covey.api.resources import PODS, SERVICES
from covey.api.verbs import Propagation
from covey.api.well_known import LWS_NAME, POD_INDEX, POD_NAME, SUBDOMAIN
from tests.controllers.common.sets.scenario import READY
from tests.support.set_manifests import lws, template
from tests.support.waiting import eventually

VERSION_2 = {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}}


def test_a_rollout_keeps_its_surge_and_finishes_after_the_old_revision_is_deleted(fake_cluster):
    x = fake_cluster.create(lws(size=1, rollout={"maxSurge": 1, "maxUnavailable": 0, "partition": 2}))
    fake_cluster.make_all_ready()
    [old] = fake_cluster.all("ControllerRevision")
    fake_cluster.patch(x, VERSION_2)
    fake_cluster.make_all_ready()
    fake_cluster.remove(old)
    fake_cluster.make_all_ready()
    since = len(fake_cluster.log)
    fake_cluster.patch(x, {"spec": {"rolloutStrategy": {"rollingUpdateConfiguration": {"partition": 0}}}})
    fake_cluster.make_all_ready()
    assert {name: labels_of(pod)["version"] for name, pod in fake_cluster.pods().items()} == {
        "x-0": "2",
        "x-1": "2",
    }
    statuses = [obj["status"] for _, obj in fake_cluster.log[since:] if obj["kind"] == x["kind"]]
    assert min(status["readyReplicas"] for status in statuses) == 2
    assert lws_labels.ROLLING_OUT not in annotations_of(fake_cluster.all("ControllerRevision")[0])


@pytest.mark.parametrize(
    ("kind", "name", "edit"),
    [
        ("Pod", "x-0-1", {"metadata": {"labels": {SUBDOMAIN: None}}}),
        ("Pod", "x-0", {"metadata": {"labels": {"leaderworkerset.sigs.k8s.io/worker-index": "7"}}}),
        ("Pod", "x-0", {"metadata": {"annotations": {lws_labels.SIZE: "99999"}}}),
        ("Pod", "x-0", {"metadata": {"annotations": {lws_labels.SIZE: None}}}),
        ("Pod", "x-0-1", {"metadata": {"labels": {POD_NAME: None, POD_INDEX: "7"}}}),
        ("Service", "x", {"spec": {"selector": {SUBDOMAIN: "other", "more": "keys"}}}),
        ("Service", "x", {"metadata": {"ownerReferences": None}}),
        ("Service", "x-0", {"spec": {"publishNotReadyAddresses": None}}),
        ("Service", "x-0", {"metadata": {"ownerReferences": None}}),
    ],
)
def test_an_edit_is_undone_and_restarts_nothing(fake_cluster, kind, name, edit):
    def state():
        objects = (*fake_cluster.pods().values(), *fake_cluster.all("Service"))
        return [(obj["spec"], obj["metadata"] | {"resourceVersion": "", "generation": 0}) for obj in objects]

    fake_cluster.create(lws(replicas=1, policy="LeadersSharedWorkersDedicated"))
    fake_cluster.make_all_ready()
    before = state()
    fake_cluster.patch(fake_cluster.objects[kind, name], edit)
    assert (state(), fake_cluster.warnings()) == (before, {})


@pytest.mark.parametrize("value", [None, "other"])
def test_a_relabelled_revision_is_repaired_and_the_set_still_scales(fake_cluster, value):
    x = fake_cluster.create(lws(size=1))
    fake_cluster.make_all_ready()
    [revision] = fake_cluster.all("ControllerRevision")
    fake_cluster.patch(revision, {"metadata": {"labels": dict.fromkeys(labels_of(revision), value)}})
    fake_cluster.patch(x, {"spec": {"replicas": 3}})
    assert list(fake_cluster.pods()) == ["x-0", "x-1", "x-2"]
    assert list(map(labels_of, fake_cluster.all("ControllerRevision"))) == [labels_of(revision)]


def test_the_shared_service_is_repaired_even_when_no_pod_uses_it(fake_cluster):
    x = fake_cluster.create(lws(size=1))
    fake_cluster.make_all_ready()
    fake_cluster.patch(x, {"spec": {"networkConfig": {"subdomainPolicy": "UniquePerReplica"}}})
    fake_cluster.make_all_ready()
    service = fake_cluster.objects["Service", "x"]
    fake_cluster.patch(service, {"spec": {"selector": None}})
    fake_cluster.settle()
    assert fake_cluster.objects["Service", "x"]["spec"] == service["spec"]


def test_a_surge_leader_that_turns_ready_as_the_old_revision_is_deleted_gets_workers(fake_cluster):
    rollout = {"maxSurge": 1, "maxUnavailable": 0}
    x = fake_cluster.create(lws(replicas=1, size=2, rollout=rollout, spec={"startupPolicy": "LeaderReady"}))
    fake_cluster.make_all_ready()
    [old] = fake_cluster.all("ControllerRevision")
    fake_cluster.patch(x, VERSION_2)
    fake_cluster.report(READY, "x-1")
    fake_cluster.remove(old)
    assert "x-1-1" in fake_cluster.pods()


def test_an_edited_size_does_not_let_a_rollout_stop_another_group(fake_cluster):
    x = fake_cluster.create(lws(size=2, rollout={"maxSurge": 1, "maxUnavailable": 0}))
    fake_cluster.make_all_ready()
    fake_cluster.patch(x, VERSION_2)
    fake_cluster.report(READY, "x-2")
    fake_cluster.remove(fake_cluster.pods()["x-2-1"])
    fake_cluster.patch(
        fake_cluster.objects["Pod", "x-2"], {"metadata": {"annotations": {lws_labels.SIZE: "1"}}}
    )
    assert "x-1" not in fake_cluster.stopping()


def test_a_revision_that_upstreams_statefulset_left_behind_is_not_adopted(fake_cluster):
    metadata = {"name": "x-5d9c", "namespace": "default", "labels": {LWS_NAME: "x"}}
    data = {"spec": {"template": template()}}
    theirs = fake_cluster.create(
        {"kind": "ControllerRevision", "metadata": metadata, "data": data, "revision": 1}
    )
    fake_cluster.create(lws(size=1))
    fake_cluster.make_all_ready()
    assert list(fake_cluster.pods()) == ["x-0", "x-1"]
    assert theirs in fake_cluster.all("ControllerRevision")


async def test_a_group_is_recreated_when_its_leader_is_deleted_with_cascade_orphan(set_cluster):
    x = await set_cluster.create(lws(replicas=1, policy="UniquePerReplica"))
    await set_cluster.rolled_out(x)
    before = set_cluster.uids()
    await set_cluster.delete(set_cluster.pods()["x-0"], propagation=Propagation.ORPHAN)
    await eventually(lambda: len(set(set_cluster.uids().values()) - set(before.values())) == 3)
    await set_cluster.rolled_out(x)
    service = (await set_cluster.has(SERVICES, "x-0"))["x-0"]
    assert service["metadata"]["ownerReferences"][0]["uid"] == uid_of(set_cluster.pods()["x-0"])
    assert not has_condition(await set_cluster.get(x), "NameConflict")


@pytest.mark.parametrize("cause", ["a rollout with surge", "a forced deletion"])
async def test_no_worker_is_left_running_when_its_service_goes(set_cluster, cause):
    x = await set_cluster.create(lws(policy="UniquePerReplica", rollout={"maxSurge": 1, "maxUnavailable": 0}))
    await set_cluster.rolled_out(x)
    running_at_deletion = []

    def on_service(old, new):
        if new is None:
            workers = (pod for name, pod in set_cluster.pods().items() if name.startswith(f"{name_of(old)}-"))
            running_at_deletion.append([name_of(pod) for pod in workers if not is_terminating(pod)])

    set_cluster.informers.of(SERVICES).on_change(on_service)
    if cause == "a forced deletion":
        await set_cluster.client.delete(PODS, key_of(set_cluster.pods()["x-0"]), grace=0)
    else:
        await set_cluster.patch(x, **VERSION_2)
    await eventually(lambda: len(running_at_deletion) == (1 if cause == "a forced deletion" else 3))
    assert not any(running_at_deletion)
