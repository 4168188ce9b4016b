"""Scenarios that need a fake clock, a stale watch, or a server that lets bad specs through."""

import pytest

from covey.api import lws_keys
from covey.api.names import BURST
from covey.api.objects import condition_of, controller_of, has_condition, name_of, uid_of
from covey.controllers.common.sets.members import MemberIndex, is_gated
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.leaderworkerset.sync_group import MIN_GROUP_AGE_SECONDS
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from covey.controllers.statefulset.controller import StatefulSetController
from tests.controllers.common.sets.fake_cluster import ControllerProcess, FakeCluster
from tests.controllers.statefulset.burstless_controller import burstless_statefulset_controller
from tests.support.set_manifests import CLAIM, lws, statefulset, template

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
RESTARTED = {
    "containerStatuses": [{"name": "main", "restartCount": 1, "lastState": {"terminated": {"exitCode": 3}}}]
}


class Scenario(FakeCluster):
    def start(self, *controllers):
        self.process = ControllerProcess(self, controllers, check_write=lambda *_: None)

    def pods(self):
        self.process.run()
        return {name_of(pod): pod for pod in self.all("Pod")}

    def report(self, status, *names):
        for name in names or self.pods():
            self.patch(self.pods()[name], {"spec": {"nodeName": "node"}, "status": status})

    def gated(self):
        return [name for name, pod in self.pods().items() if is_gated(pod)]

    def stopping(self):
        return [name for name, pod in self.pods().items() if "deletionTimestamp" in pod["metadata"]]

    def warnings(self):
        self.process.run()
        return {e["reason"]: e["message"] for e in self.process.client.events if e["type"] == "Warning"}


@pytest.fixture
def fake_cluster():
    scenario = Scenario()
    scenario.start(burstless_statefulset_controller, BurstGateController, LeaderWorkerSetController)
    yield scenario
    scenario.process.kill()


def gated_set(burst, replicas=3, version="1", **spec):
    gated = template(version, schedulingGates=[{"name": BURST}])
    return statefulset(replicas=replicas, burst=burst, podManagementPolicy="Parallel", template=gated, **spec)


def test_gates_lift_in_turn(fake_cluster):
    fake_cluster.create(gated_set("2", replicas=4))
    assert fake_cluster.gated() == ["web-2", "web-3"]
    fake_cluster.report(READY, "web-1")
    assert fake_cluster.gated() == ["web-3"]


def test_an_invalid_burst_means_one_and_warns(fake_cluster):
    fake_cluster.create(gated_set("lots"))
    assert fake_cluster.gated() == ["web-1", "web-2"]
    assert "counts as 1" in fake_cluster.warnings()["InvalidBurst"]


def test_gates_lift_when_the_annotation_goes(fake_cluster):
    web = fake_cluster.create(gated_set("1"))
    assert fake_cluster.gated()
    fake_cluster.patch(web, {"metadata": {"annotations": {BURST: None}}})
    assert not fake_cluster.gated()


def test_gates_lift_when_their_pods_are_orphaned(fake_cluster):
    web = fake_cluster.create(gated_set("1"))
    pods = fake_cluster.pods()
    fake_cluster.remove(web)
    assert fake_cluster.gated() == ["web-1", "web-2"], "the garbage collector has yet to decide their fate"
    for pod in pods.values():
        fake_cluster.patch(pod, {"metadata": {"ownerReferences": None}})
    assert not fake_cluster.gated()


def test_a_bare_pod_loses_this_gate_and_keeps_others(fake_cluster):
    pod = {"kind": "Pod", "metadata": {"name": "bare", "namespace": "default"}}
    fake_cluster.create({**pod, "spec": {"schedulingGates": [{"name": "other"}, {"name": BURST}]}})
    assert fake_cluster.pods()["bare"]["spec"]["schedulingGates"] == [{"name": "other"}]


def test_a_gate_in_a_leaderworkerset_lifts_at_once(fake_cluster):
    fake_cluster.create(lws(workerTemplate=template(schedulingGates=[{"name": BURST}])))
    assert (len(fake_cluster.pods()), fake_cluster.gated()) == (6, [])


def test_gates_do_not_block_the_repair_of_pod_0(fake_cluster):
    web = fake_cluster.create(gated_set("1", replicas=2))
    assert fake_cluster.gated() == ["web-1"]
    fake_cluster.patch(web, {"spec": gated_set("1", replicas=2, version="2")["spec"]})
    assert not fake_cluster.gated()


def test_a_stale_set_does_not_adopt(fake_cluster):
    web = fake_cluster.create(statefulset(replicas=1))
    fake_cluster.patch(fake_cluster.pods()["web-0"], {"metadata": {"ownerReferences": None}})
    fake_cluster.remove(web)
    fake_cluster.process.run(lagging={"StatefulSet"})
    assert controller_of(fake_cluster.pods()["web-0"]) is None


def test_an_lws_with_an_invalid_burst_starts_one_group_at_a_time(fake_cluster):
    fake_cluster.create(lws(size=1, burst="0"))
    assert (list(fake_cluster.pods()), list(fake_cluster.warnings())) == (["x-0"], ["InvalidBurst"])


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (lws("n" * 60), "metadata.name"),
        (lws("has.dot"), "metadata.name"),
        (lws(rollout={"maxUnavailable": 0, "maxSurge": 0}), "maxUnavailable"),
        (lws(rollout={"maxSurge": "many"}), "maxSurge"),
        (lws(subGroupPolicy={"subGroupSize": 7}), "subGroupSize"),
        (lws(workerTemplate={}), "containers"),
        (lws(workerTemplate={"spec": {"containers": "none"}}), "containers"),
    ],
)
def test_a_spec_that_can_never_run_is_reported(fake_cluster, manifest, field):
    fake_cluster.create(manifest)
    assert not fake_cluster.pods()
    [x] = fake_cluster.all("LeaderWorkerSet")
    assert field in condition_of(x, "InvalidSpec")["message"]
    assert field in fake_cluster.warnings()["InvalidSpec"]


def test_a_percentage_that_rounds_to_nothing_rolls_one_group_at_a_time(fake_cluster):
    x = fake_cluster.create(lws(replicas=3, size=1, rollout={"maxUnavailable": "25%"}))
    fake_cluster.report(READY)
    fake_cluster.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    assert (fake_cluster.stopping(), fake_cluster.warnings()) == (["x-2"], {})


def test_nulls_in_a_template_mean_nothing(fake_cluster):
    container = {"name": "main", "image": "host", "env": None, "resources": None}
    spec = {"containers": [container], "initContainers": None, "volumes": None}
    fake_cluster.create(
        lws(workerTemplate={"metadata": {"labels": None}, "spec": spec}, restartPolicy="Default")
    )
    assert (len(fake_cluster.pods()), fake_cluster.warnings()) == (6, {})


def test_a_bad_edit_stops_nothing_and_its_correction_resumes(fake_cluster):
    x = fake_cluster.create(lws(size=1))
    fake_cluster.report(READY)
    fake_cluster.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("no spaces")}}})
    assert not fake_cluster.stopping()
    fake_cluster.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    assert fake_cluster.stopping() == ["x-1"]
    assert not has_condition(fake_cluster.all("LeaderWorkerSet")[0], "InvalidSpec")


def test_a_crash_recreates_the_group_but_not_in_a_hot_loop(fake_cluster):
    fake_cluster.create(lws(size=2))
    fake_cluster.report(READY)
    fake_cluster.report(RESTARTED, "x-0-1")
    assert not fake_cluster.stopping()
    fake_cluster.now += MIN_GROUP_AGE_SECONDS + 0.1
    assert fake_cluster.stopping() == ["x-0", "x-0-1"]
    expected = "Recreating group x-0: container main of pod x-0-1 restarted after exit code 3"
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
        lws(replicas=1, annotations={lws_keys.RECREATE_AFTER_START: "true"}),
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


def test_a_group_whose_revision_was_deleted_is_rebuilt_when_it_needs_a_worker(fake_cluster):
    x = fake_cluster.create(lws(replicas=1, size=2, restartPolicy="None", rollout={"partition": 1}))
    fake_cluster.report(READY)
    [revision] = fake_cluster.all("ControllerRevision")
    fake_cluster.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    fake_cluster.remove(revision)
    assert not fake_cluster.stopping()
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
    fake_cluster.create(lws(replicas=1, size=2, annotations={lws_keys.EXCLUSIVE: "rack"}))
    fake_cluster.report(READY)
    assert "has no label rack" in fake_cluster.warnings()["NoTopology"]
    fake_cluster.patch(node, {"metadata": {"labels": {"rack": "r1"}}})
    assert fake_cluster.pods()["x-0-1"]["spec"]["nodeSelector"] == {"rack": "r1"}


@pytest.mark.parametrize("manifest", [statefulset(replicas=60), lws(replicas=60, size=2, burst="1")])
def test_a_change_to_one_member_rereads_no_other(monkeypatch, manifest):
    fake_cluster, reads, put = Scenario(), [], MemberIndex.put
    monkeypatch.setattr(MemberIndex, "put", lambda *args: (reads.append(args[1]), put(*args)))
    fake_cluster.start(StatefulSetController, LeaderWorkerSetController)
    fake_cluster.create(manifest)
    ready = set()
    while fresh := [pod for pod in fake_cluster.pods().values() if uid_of(pod) not in ready]:
        ready.add(uid_of(fake_cluster.patch(fresh[0], {"status": READY})))
    fake_cluster.process.kill()
    assert set(reads) == set(range(60))
    assert max(map(reads.count, range(60))) <= 8
