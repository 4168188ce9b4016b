"""Scenarios that need a fake clock, a stale watch, or a server that lets bad specs through."""

import pytest

from covey.api import lws_keys
from covey.api.names import BURST
from covey.api.objects import condition_of, controller_of, has_condition, name_of, uid_of
from covey.controllers.common.sets.members import Roster, is_gated
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.leaderworkerset.sync_group import SHORTEST_LIFE
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from covey.controllers.statefulset.controller import StatefulSetController
from tests.controllers.common.sets.fake_cluster import Process, World
from tests.controllers.statefulset.burstless_controller import stock_statefulset_controller
from tests.support.set_manifests import CLAIM, lws, statefulset, template

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
RESTARTED = {
    "containerStatuses": [{"name": "main", "restartCount": 1, "lastState": {"terminated": {"exitCode": 3}}}]
}


class Scenario(World):
    def start(self, *controllers):
        self.process = Process(self, controllers, judge=lambda *_: None)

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
        return {e["reason"]: e["message"] for e in self.process.connection.events if e["type"] == "Warning"}


@pytest.fixture
def world():
    scenario = Scenario()
    scenario.start(stock_statefulset_controller, BurstGateController, LeaderWorkerSetController)
    yield scenario
    scenario.process.kill()


def gated_set(burst, replicas=3, version="1", **spec):
    gated = template(version, schedulingGates=[{"name": BURST}])
    return statefulset(replicas=replicas, burst=burst, podManagementPolicy="Parallel", template=gated, **spec)


def test_gates_lift_in_turn(world):
    world.create(gated_set("2", replicas=4))
    assert world.gated() == ["web-2", "web-3"]
    world.report(READY, "web-1")
    assert world.gated() == ["web-3"]


def test_an_invalid_burst_means_one_and_warns(world):
    world.create(gated_set("lots"))
    assert world.gated() == ["web-1", "web-2"]
    assert "counts as 1" in world.warnings()["InvalidBurst"]


def test_gates_lift_when_the_annotation_goes(world):
    web = world.create(gated_set("1"))
    assert world.gated()
    world.patch(web, {"metadata": {"annotations": {BURST: None}}})
    assert not world.gated()


def test_gates_lift_when_their_pods_are_orphaned(world):
    web = world.create(gated_set("1"))
    pods = world.pods()
    world.remove(web)
    assert world.gated() == ["web-1", "web-2"], "the garbage collector has yet to decide their fate"
    for pod in pods.values():
        world.patch(pod, {"metadata": {"ownerReferences": None}})
    assert not world.gated()


def test_a_bare_pod_loses_this_gate_and_keeps_others(world):
    pod = {"kind": "Pod", "metadata": {"name": "bare", "namespace": "default"}}
    world.create({**pod, "spec": {"schedulingGates": [{"name": "other"}, {"name": BURST}]}})
    assert world.pods()["bare"]["spec"]["schedulingGates"] == [{"name": "other"}]


def test_a_gate_in_a_leaderworkerset_lifts_at_once(world):
    world.create(lws(workerTemplate=template(schedulingGates=[{"name": BURST}])))
    assert (len(world.pods()), world.gated()) == (6, [])


def test_gates_do_not_block_the_repair_of_pod_0(world):
    web = world.create(gated_set("1", replicas=2))
    assert world.gated() == ["web-1"]
    world.patch(web, {"spec": gated_set("1", replicas=2, version="2")["spec"]})
    assert not world.gated()


def test_a_stale_set_does_not_adopt(world):
    web = world.create(statefulset(replicas=1))
    world.patch(world.pods()["web-0"], {"metadata": {"ownerReferences": None}})
    world.remove(web)
    world.process.run(lagging={"StatefulSet"})
    assert controller_of(world.pods()["web-0"]) is None


def test_an_lws_with_an_invalid_burst_starts_one_group_at_a_time(world):
    world.create(lws(size=1, burst="0"))
    assert (list(world.pods()), list(world.warnings())) == (["x-0"], ["InvalidBurst"])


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
def test_a_spec_that_can_never_run_is_reported(world, manifest, field):
    world.create(manifest)
    assert not world.pods()
    [x] = world.all("LeaderWorkerSet")
    assert field in condition_of(x, "InvalidSpec")["message"]
    assert field in world.warnings()["InvalidSpec"]


def test_a_percentage_that_rounds_to_nothing_rolls_one_group_at_a_time(world):
    x = world.create(lws(replicas=3, size=1, rollout={"maxUnavailable": "25%"}))
    world.report(READY)
    world.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    assert (world.stopping(), world.warnings()) == (["x-2"], {})


def test_nulls_in_a_template_mean_nothing(world):
    container = {"name": "main", "image": "host", "env": None, "resources": None}
    spec = {"containers": [container], "initContainers": None, "volumes": None}
    world.create(lws(workerTemplate={"metadata": {"labels": None}, "spec": spec}, restartPolicy="Default"))
    assert (len(world.pods()), world.warnings()) == (6, {})


def test_a_bad_edit_stops_nothing_and_its_correction_resumes(world):
    x = world.create(lws(size=1))
    world.report(READY)
    world.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("no spaces")}}})
    assert not world.stopping()
    world.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    assert world.stopping() == ["x-1"]
    assert not has_condition(world.all("LeaderWorkerSet")[0], "InvalidSpec")


def test_a_crash_recreates_the_group_but_not_in_a_hot_loop(world):
    world.create(lws(size=2))
    world.report(READY)
    world.report(RESTARTED, "x-0-1")
    assert not world.stopping()
    world.now += SHORTEST_LIFE + 0.1
    assert world.stopping() == ["x-0", "x-0-1"]
    expected = "Recreating group x-0: container main of pod x-0-1 restarted after exit code 3"
    assert expected in [event["message"] for event in world.process.connection.events]


def test_a_group_that_crashes_too_slowly_for_back_off_does_not_hold_up_a_majority(world):
    world.create(lws(replicas=3, size=1, burst="majority"))
    world.now += 60
    assert list(world.pods()) == ["x-0", "x-1"]
    world.report({"phase": "Running"} | RESTARTED, "x-0")
    assert "x-2" in world.pods()


def test_a_group_keeps_its_service_while_it_waits_to_be_recreated(world):
    world.create(lws(replicas=1, policy="UniquePerReplica"))
    world.report(READY | RESTARTED)
    world.remove(world.all("Service")[0])
    assert (world.stopping(), list(map(name_of, world.all("Service")))) == ([], ["x-0"])


@pytest.mark.parametrize(
    "manifest",
    [
        lws(replicas=1, restartPolicy="RecreateGroupAfterStart"),
        lws(replicas=1, annotations={lws_keys.RECREATE_AFTER_START: "true"}),
    ],
)
def test_after_start_spares_a_group_while_a_pod_is_pending(world, manifest):
    world.create(manifest)
    world.report(READY | RESTARTED, "x-0", "x-0-1")
    world.now += 60
    assert not world.stopping()
    world.report(READY, "x-0-2")
    assert len(world.stopping()) == 3


def test_a_worker_lost_while_the_controller_was_down_restarts_its_group(world):
    world.create(lws(size=2))
    world.report(READY)
    worker = world.pods()["x-1-1"]
    world.process.kill()
    world.remove(worker)
    world.start(LeaderWorkerSetController)
    assert world.stopping() == ["x-1"]


def test_a_group_whose_revision_was_deleted_is_rebuilt_when_it_needs_a_worker(world):
    x = world.create(lws(replicas=1, size=2, restartPolicy="None", rollout={"partition": 1}))
    world.report(READY)
    [revision] = world.all("ControllerRevision")
    world.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    world.remove(revision)
    assert not world.stopping()
    world.remove(world.pods()["x-0-1"])
    assert world.stopping() == ["x-0"]


@pytest.mark.parametrize(
    ("replicas", "version", "kept"),
    [(1, "1", False), (2, "1", True), (1, "2", True)],
    ids=["scaled away", "still wanted", "now a surge group"],
)
def test_the_claims_of_a_group_that_is_restarting(world, replicas, version, kept):
    storage = {
        "volumeClaimTemplates": [CLAIM],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    }
    x = world.create(lws(size=2, rollout={"maxSurge": 1, "maxUnavailable": 0}, **storage))
    world.report(READY)
    world.delete(world.pods()["x-1"])
    assert world.stopping() == ["x-1", "x-1-1"]
    group = {"workerTemplate": template(version)}
    world.patch(x, {"spec": {"replicas": replicas, "leaderWorkerTemplate": group}})
    pods = world.pods()
    for name in world.stopping():
        world.remove(pods[name])
    world.collect_garbage()
    expected = ["data-x-0", "data-x-0-1", *(["data-x-1", "data-x-1-1"] if kept else [])]
    assert list(map(name_of, world.all("PersistentVolumeClaim"))) == expected


def test_workers_wait_for_the_label_of_their_leaders_node(world):
    node = world.create({"kind": "Node", "metadata": {"name": "node"}})
    world.create(lws(replicas=1, size=2, annotations={lws_keys.EXCLUSIVE: "rack"}))
    world.report(READY)
    assert "has no label rack" in world.warnings()["NoTopology"]
    world.patch(node, {"metadata": {"labels": {"rack": "r1"}}})
    assert world.pods()["x-0-1"]["spec"]["nodeSelector"] == {"rack": "r1"}


@pytest.mark.parametrize("manifest", [statefulset(replicas=60), lws(replicas=60, size=2, burst="1")])
def test_a_change_to_one_member_rereads_no_other(monkeypatch, manifest):
    world, reads, put = Scenario(), [], Roster.put
    monkeypatch.setattr(Roster, "put", lambda *args: (reads.append(args[1]), put(*args)))
    world.start(StatefulSetController, LeaderWorkerSetController)
    world.create(manifest)
    ready = set()
    while fresh := [pod for pod in world.pods().values() if uid_of(pod) not in ready]:
        ready.add(uid_of(world.patch(fresh[0], {"status": READY})))
    world.process.kill()
    assert set(reads) == set(range(60))
    assert max(map(reads.count, range(60))) <= 8
