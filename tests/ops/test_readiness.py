import pytest

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key
from covey.api.resources import LEADER_WORKER_SETS, PODS, STATEFUL_SETS
from covey.api.well_known import LWS_GROUP_INDEX
from covey.ops.readiness import readiness, set_that_keeps

GROUPS = {"replicas": 2, "leaderWorkerTemplate": {"size": 2, "restartPolicy": "RecreateGroupOnPodRestart"}}


def named(name, **metadata):
    return {"metadata": {"namespace": "default", "name": name, "uid": name, **metadata}}


def state(*pods):
    sets = {
        STATEFUL_SETS: [{**named("db"), "spec": {"replicas": 2, "ordinals": {"start": 1}}}],
        LEADER_WORKER_SETS: [{**named("x"), "spec": GROUPS}],
    }
    return ClusterState({**sets, PODS: pods}, 0)


def pod(name, owner, phase="Running", restarts=0, **metadata):
    owners = [{"uid": owner, "controller": True}] if owner else []
    conditions = [{"type": "Ready", "status": str(phase == "Running")}]
    status = {"phase": phase, "conditions": conditions, "containerStatuses": [{"restartCount": restarts}]}
    meta = named(name, ownerReferences=owners, labels={LWS_GROUP_INDEX: "0"}, **metadata)
    return {"kind": "Pod", **meta, "status": status}


def test_a_set_keeps_only_the_names_within_its_size():
    names = "db db-0 db-1 db-2 db-3 db-1-1 x-0 x-1 x-2 x-0-0 x-1-1 x-1-2 x-2-1 x-a y-0"
    kept = [name for name in names.split() if set_that_keeps(Key("default", name), state())]
    assert kept == ["db-1", "db-2", "x-0", "x-1", "x-1-1"]


@pytest.mark.parametrize(
    ("pods", "ready", "failed"),
    [
        ([pod("bare", "", "Failed")], False, True),
        ([pod("job-abc", "job", "Failed")], False, True),
        ([pod("bare", "", "Succeeded")], True, False),
        ([pod("bare", "", "Succeeded", deletionTimestamp="")], False, False),
        ([pod("db-1", "db", "Failed")], False, False),
        ([pod("x-0", "x"), pod("x-0-1", "x-0")], True, False),
        ([pod("x-0", "x"), pod("x-0-1", "x-0", restarts=1)], False, False),
    ],
)
def test_a_pod_that_will_be_replaced_is_neither_ready_nor_failed(pods, ready, failed):
    result = readiness(pods[0], state(*pods))
    assert (result.ready, result.failed) == (ready, failed)
