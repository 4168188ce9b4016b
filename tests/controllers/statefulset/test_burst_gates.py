from covey.api.well_known import BURST
from tests.controllers.common.sets.scenario import READY
from tests.support.set_manifests import lws, statefulset, template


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
