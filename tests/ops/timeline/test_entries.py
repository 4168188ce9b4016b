import pytest

from covey.ops.timeline.entries import pod_entries, workload_entries, workload_of


def pod(state="waiting", restarts=0, last=None, **metadata):
    """`state` and `last` may be exit codes."""
    now = {"terminated": {"exitCode": state}} if isinstance(state, int) else {state: {}}
    before = {} if last is None else {"terminated": {"exitCode": last}}
    status = {"name": "app", "state": now, "lastState": before, "restartCount": restarts}
    return {
        "kind": "Pod",
        "metadata": {"namespace": "default", "name": "p", "uid": "u", **metadata},
        "spec": {"containers": [{"name": "app"}]},
        "status": {"containerStatuses": [status]},
    }


def steps(old, new):
    return " ".join(
        f"{e['type']}{e['restartCount']}:{e.get('exitCode', '')}" for e in pod_entries(old, new, 0)
    )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (pod(), pod(), ""),
        (pod(), pod("running"), "Started0:"),
        (pod("running"), pod(3), "Exited0:3"),
        (pod("running"), pod("waiting", 0, 3), "Exited0:3"),
        (pod("waiting", 0, 3), pod(3), ""),  # its restart was cancelled
        (pod("waiting", 0, 3), pod("running", 1, 3), "Started1:"),
        # Updates that the kubelet has merged.
        (pod(), pod(0), "Started0: Exited0:0"),
        (pod("running"), pod("running", 1, 3), "Exited0:3 Started1:"),
        (pod("running"), pod(4, 1, 3), "Exited0:3 Started1: Exited1:4"),
        (pod("running"), pod("waiting", 1, 4), "Exited0: Started1: Exited1:4"),
    ],
)
def test_each_start_and_exit_is_entered_once(old, new, expected):
    assert steps(old, new) == expected


def test_a_huge_restart_count_makes_few_entries():
    assert len(pod_entries(pod(), pod("running", 2**31 - 1, 1), 0)) == 4


def test_a_deployments_pod_is_listed_under_the_deployment():
    owner = {"kind": "ReplicaSet", "name": "web-5d8f", "controller": True}
    assert workload_of(pod(ownerReferences=[owner], labels={"pod-template-hash": "5d8f"})) == "deployment/web"


def test_a_rollout_ends_when_every_replica_is_updated_and_ready():
    def types(old, new):
        return [entry["type"] for entry in workload_entries(old, new, rolling=True)]

    def version(generation, observed, updated):
        status = {
            "observedGeneration": observed,
            "replicas": 2,
            "readyReplicas": 2,
            "updatedReplicas": updated,
        }
        meta, spec = {"name": "db", "generation": generation}, {"replicas": 2, "template": generation}
        return {"kind": "StatefulSet", "metadata": meta, "spec": spec, "status": status}

    assert types(version(1, 1, 2), version(2, 1, 2)) == ["RolloutStarted"]
    assert types(version(2, 1, 2), version(2, 1, 2)) == types(version(2, 1, 2), version(2, 2, 1)) == []
    assert types(version(2, 2, 1), version(2, 2, 2)) == ["RolloutFinished"]
