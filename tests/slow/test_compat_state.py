"""State of the kinds that release 8c4878a added opens whole, when resumed and from its snapshot."""

import json

import pytest

from covey import Cluster
from tests.compat import RELEASES
from tests.compat.archive import faults_of, saved_logs, unpacked, within
from tests.support.command import covey
from tests.support.programs import program
from tests.support.waiting import until

ADDED = {"namespace": "added"}
HELD = ("target-1", "target-2", "target-3")  # by kill, power-off and random


@pytest.fixture(scope="module", params=RELEASES[1:])
def home(request, tmp_path_factory):
    with unpacked(request.param, tmp_path_factory.mktemp("stored")) as path:
        yield path


@pytest.fixture(scope="module")
def stored(home):
    return json.loads((home / "expected.json").read_text())


def container(cluster, pod):
    return cluster.get(pod, **ADDED)["status"]["containerStatuses"][0]


def wait_for_restart(cluster, *pods):
    """The stored status is Ready too, so only the count shows that a container runs."""
    for pod in pods:
        until(lambda pod=pod: (status := container(cluster, pod))["restartCount"] and status["ready"])


def check_files(cluster):
    def output(*command):
        return cluster.exec("keeper", *command, **ADDED).stdout

    assert output("cat", "/data/hard", "/data/soft", "/scratch/x") == "kept\nkept\nnote\n"
    assert output("stat", "-c", "%a %h %Y", "/data/file") == "640 2 1000000000\n"
    assert output("readlink", "/data/soft") == "file\n"


@pytest.fixture(scope="module")
def cluster(home):
    with Cluster(home / "cluster", offline=True) as resumed:
        wait_for_restart(resumed, "keeper", "target-0")
        yield resumed
        covey("down", "--purge", "--dir", resumed.dir)


def test_the_timeline_goes_on(cluster, stored):
    old, today = stored["timeline"], cluster.timeline()
    assert {"Exited", "Deleted", "FaultStarted"} <= {entry["type"] for entry in old}
    for entry in old:
        facts = {key: value for key, value in entry.items() if key != "message"}
        assert any(within(new, facts) == facts for new in today), entry
    assert [entry["type"] for entry in today].count("ClusterStarted") == 2


def test_dead_containers_keep_their_logs(cluster, stored, tmp_path):
    assert any("/leaver/" in name and "last words" in text for name, text in stored["logs"].items())
    assert within(saved_logs(cluster, tmp_path), stored["logs"]) == stored["logs"]


def test_volumes_keep_their_files(cluster):
    check_files(cluster)


def test_a_released_volume_keeps_its_data(cluster):
    [volume] = [pv for pv in cluster.list("pv") if pv["status"]["phase"] == "Released"]
    [file] = cluster.dir.glob(f"claims/*/{volume['spec']['csi']['volumeHandle']}/x")
    assert file.read_text() == "retained\n"
    assert not (cluster.dir / "unowned.txt").exists()


def test_policies_and_webhooks_are_in_force(cluster):
    widget = {"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "first"}}
    with pytest.raises(Cluster.Error, match="too large"):
        cluster.apply(widget | {"spec": {"size": 10}})
    with pytest.raises(Cluster.Error, match=r"absent\.example\.test"):
        cluster.delete("widget/first")


def test_faults_are_in_force_until_healed(cluster, stored):
    program("curl")
    assert faults_of(cluster) == stored["faultDetails"]
    address = f"{cluster.get('keeper', **ADDED)['status']['podIP']}:1"  # nothing listens there
    refusal = cluster.exec("target-0", "curl", "-w", "%{time_total}", address, check=False, **ADDED)
    assert refusal.returncode == 7
    assert float(refusal.stdout) > 0.39  # the link's delay, there and back
    assert not any("running" in container(cluster, pod)["state"] for pod in HELD)

    cluster.faults.heal()
    wait_for_restart(cluster, *HELD)


def test_the_snapshot_starts_a_copy(home, stored):
    with Cluster(snapshot=home / "snapshot", offline=True) as copy:
        wait_for_restart(copy, "keeper")
        check_files(copy)
        assert faults_of(copy) == stored["faultDetails"]
        for kind, objects in stored["objects"].items():
            uids = {obj["metadata"]["uid"] for obj in copy.list(kind, namespace="")}
            assert {obj["metadata"]["uid"] for obj in objects} <= uids, kind
