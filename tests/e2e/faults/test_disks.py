"""Claims under --disk-faults, seen from pods."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from covey import Cluster
from tests.linux.fuse.mounts import needs_fuse
from tests.support.waiting import until

pytestmark = needs_fuse


def claim(name):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "4Mi"}}}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def pod(name, claim_name):
    mounts = [{"name": "data", "mountPath": "/data"}]
    spec = {
        "terminationGracePeriodSeconds": 0,
        "containers": [
            {"name": "main", "image": "host", "command": ["sleep", "600"], "volumeMounts": mounts}
        ],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def sh(cluster, name, script):
    done = cluster.exec(name, "sh", "-c", f"cd /data && {script}", check=False)
    return (done.stdout + done.stderr).strip()


def wait_running(cluster, *names):
    for name in names:
        until(lambda name=name: _runs(cluster, name))


def _runs(cluster, name):
    try:
        return sh(cluster, name, "ls >/dev/null && echo yes") == "yes"
    except Cluster.Error:
        return False


@pytest.fixture(scope="module")
def cluster():
    with Cluster(offline=True, disk_faults=True) as cluster:
        cluster.apply(claim("shared"), claim("own"), pod("a", "shared"), pod("b", "shared"), pod("c", "own"))
        wait_running(cluster, "a", "b", "c")
        yield cluster


def test_disk_faults_overlap_end_alone_and_spare_other_claims(cluster):
    assert "No space left" in sh(cluster, "c", "head -c 5M /dev/zero >big; rm big")
    sh(cluster, "c", "echo old >f")
    with cluster.faults.disk("c", full=True):
        with cluster.faults.disk("c", error="EIO"):
            assert "Input/output error" in sh(cluster, "c", "cat f")
            assert "error EIO" in cluster.why("c")
        assert sh(cluster, "c", "cat f") == "old"
        assert "No space left" in sh(cluster, "c", "touch g")
    with cluster.faults.disk("c", delay="1h"):
        assert sh(cluster, "c", "timeout -s KILL 0.1 cat f; echo $?").startswith("137")
        assert sh(cluster, "a", "echo quick >q; cat q; rm q") == "quick"
    assert sh(cluster, "c", "touch g; cat f") == "old"


def test_a_filesystem_that_dies_is_reported_and_mounted_again(cluster):
    sh(cluster, "c", "echo kept >synced; sync synced .")
    (directory,) = cluster.dir.glob("claims/v1/default_own_*")
    listed = subprocess.run(["pgrep", "-of", f"fuse.server {directory}"], capture_output=True, check=True)
    os.kill(int(listed.stdout), signal.SIGKILL)
    until(lambda: any(event["reason"] == "ClaimFilesystemDied" for event in cluster.list("events")))
    wait_running(cluster, "c")
    assert sh(cluster, "c", "cat synced") == (directory / "synced").read_text().strip() == "kept"


def test_a_claim_is_unmounted_after_its_last_pod_and_can_be_deleted(cluster):
    cluster.apply(claim("brief"), pod("d", "brief"))
    wait_running(cluster, "d")
    (directory,) = cluster.dir.glob("claims/v1/default_brief_*")
    undo = Path(cluster.dir, "undo", directory.name.rpartition("_")[2])
    assert undo.exists()
    cluster.delete("d")
    cluster.delete("pvc/brief")
    until(lambda: not directory.exists() and not undo.exists())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "needs --full"), ({"error": "ENOSYS"}, "not one of EIO"), ({"delay": "soon"}, "not a time")],
)
def test_a_bad_disk_fault_is_refused(cluster, arguments, message):
    with pytest.raises(Cluster.Error, match=message):
        cluster.faults.disk("c", **arguments)


def test_a_killed_cluster_keeps_its_data_and_runs_without_the_flag(tmp_path):
    with Cluster(tmp_path / "cluster", offline=True, disk_faults=True) as faulty:
        faulty.apply(claim("own"), pod("c", "own"))
        wait_running(faulty, "c")
        assert "fuse" in sh(faulty, "c", "echo kept >f; sync f .; stat -fc %T .")
        os.kill(int((faulty.dir / "covey.pid").read_text()), signal.SIGKILL)
    with Cluster(tmp_path / "cluster", disk_faults=False) as plain:
        wait_running(plain, "c")
        assert sh(plain, "c", "cat f") == "kept"
        assert "fuse" not in sh(plain, "c", "stat -fc %T .")
        with pytest.raises(Cluster.Error, match="--disk-faults"):
            plain.faults.disk("c", full=True)
