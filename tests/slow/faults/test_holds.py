"""Faults that keep containers from starting, and what happens when they end."""

import pytest

from covey import Cluster
from tests.support.command import covey
from tests.support.manifests import IDLE, container, pod, probe
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore:unsynced writes survive")


def status(cluster, name, index=0):
    return cluster.get(name)["status"]["containerStatuses"][index]


def waits_for(cluster, name, index=0):
    return status(cluster, name, index)["state"].get("waiting", {}).get("reason")


def start(cluster, manifest):
    cluster.apply(manifest)
    cluster.wait(f"pod/{manifest['metadata']['name']}")


def back_offs(cluster, name):
    events = cluster.list("events")
    return [e for e in events if e["involvedObject"]["name"] == name and e["reason"] == "BackOff"]


def test_a_held_container_stays_dead_and_then_starts_with_no_back_off(cluster):
    start(cluster, pod("pair", spec={"containers": [container(name="a"), container(name="b")]}))
    for _ in range(3):
        with cluster.faults.kill("pair", container="b", hold=True):
            assert [waits_for(cluster, "pair", index) for index in (0, 1)] == [None, "HeldByFault"]
            assert "under a fault: kill pair (container b) and hold" in cluster.why("pair")
        cluster.wait("pod/pair")
    assert [status(cluster, "pair", index)["restartCount"] for index in (0, 1)] == [0, 3]
    assert back_offs(cluster, "pair") == []
    with pytest.raises(Cluster.Error, match="no container 'c'; there is a, b"):
        cluster.faults.kill("pair", container="c")
    with pytest.raises(Cluster.Error, match="only with --hold"):
        cluster.faults.kill("pair", duration=1)


def test_overlapping_holds_end_one_by_one(cluster):
    start(cluster, pod("twice"))
    first = cluster.faults.kill("twice", hold=True)
    assert "no process was running in twice" in covey("fault", "kill", "twice", "--dir", cluster.dir).stderr
    second, third = cluster.faults.power_off("twice"), cluster.faults.power_off("twice")
    for fault in (first, second):
        fault.heal()
        until(lambda: status(cluster, "twice")["state"]["waiting"].get("message") == "the pod has no power")
    assert cluster.faults.list() == [third]
    third.heal()
    cluster.wait("pod/twice")
    assert status(cluster, "twice")["restartCount"] == 1


def test_a_pause_that_outlasts_a_liveness_probe_holds_the_next_container(cluster):
    alive = {**probe(exec={"command": ["true"]}), "failureThreshold": 1, "terminationGracePeriodSeconds": 1}
    start(cluster, pod("watched", livenessProbe=alive))
    for restarts in (1, 2):
        with cluster.faults.pause("watched"):
            until(lambda: waits_for(cluster, "watched") == "HeldByFault")
        cluster.wait("pod/watched")
        assert status(cluster, "watched")["restartCount"] == restarts
    assert back_offs(cluster, "watched") == []


def test_a_pod_comes_back_from_a_power_cut_as_from_a_reboot(cluster):
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("disk", "memory")]
    note = ["sh", "-c", "for place in /disk /memory /dev/shm; do echo init >>$place/runs; done"]
    spec = {
        "shareProcessNamespace": True,
        "securityContext": {"sysctls": [{"name": "net.ipv4.tcp_keepalive_time", "value": "77"}]},
        "initContainers": [
            container(note, name="init", volumeMounts=mounts),
            container(IDLE, name="sidecar", restartPolicy="Always"),
        ],
        "volumes": [
            {"name": "disk", "emptyDir": {}},
            {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
        ],
    }
    start(cluster, pod("rebooted", spec=spec, volumeMounts=mounts))
    with pytest.warns(UserWarning, match="unsynced writes survive without --disk-faults"):
        cluster.faults.power_off("rebooted", duration=0.2)
    until(lambda: status(cluster, "rebooted")["restartCount"] == 1)
    cluster.wait("pod/rebooted")
    files = "/disk/runs", "/memory/runs", "/dev/shm/runs", "/proc/sys/net/ipv4/tcp_keepalive_time"
    found = [cluster.exec("rebooted", "cat", file).stdout for file in files]
    assert found == ["init\ninit\n", "init\n", "init\n", "77\n"]
    assert status(cluster, "rebooted")["lastState"]["terminated"]["exitCode"] == 255


def test_a_pod_without_power_can_fail_or_be_deleted(cluster):
    start(cluster, pod("once", spec={"restartPolicy": "Never"}))
    start(cluster, pod("doomed"))
    cluster.faults.power_off(["once", "doomed"])
    cluster.delete("doomed")
    until(lambda: cluster.get("once")["status"]["phase"] == "Failed")
    cluster.delete("once")
    until(lambda: cluster.faults.list() == [])


def test_faults_outlast_down_and_up(tmp_path):
    with Cluster(tmp_path / "cluster", offline=True) as cluster:
        for name in ("off", "held", "free"):
            start(cluster, pod(name))
        cluster.faults.power_off("off")
        cluster.faults.kill("held", hold=True)
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.wait("pod/free")
        until(lambda: [waits_for(cluster, name) for name in ("off", "held")] == ["HeldByFault"] * 2)
        cluster.faults.heal()
        cluster.wait()
        assert [status(cluster, name)["restartCount"] for name in ("off", "held")] == [1, 1]
