import pytest

from covey import Cluster
from tests.e2e import storage
from tests.e2e.daemon_sets_and_cron_jobs import kubectl_for
from tests.e2e.storage import claim, ephemeral, host_path, only_on, pod, storage_class, volume
from tests.support.data import fill, is_whole
from tests.support.waiting import until


def phase(cluster, name):
    return cluster.get(name)["status"]["phase"]


@pytest.mark.covey(offline=True)
def test_kubectl_drives_static_volumes(covey_cluster, tmp_path):
    kubectl = kubectl_for(covey_cluster.kubeconfig, tmp_path / "cache")
    for scenario in storage.SCENARIOS:
        scenario(kubectl, "host", tmp_path, "static")
    assert (tmp_path / "fits/file").read_text() == "kept\n"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_only_reclaiming_a_provisioned_volume_deletes_data(tmp_path):
    directory, snapshot, users = tmp_path / "cluster", tmp_path / "snapshot", fill(tmp_path / "users")

    def contents(cluster):
        return sorted(path.read_text() for path in cluster.dir.glob("claims/v1/*/file"))

    with Cluster(directory, offline=True) as cluster:
        deleting = {"persistentVolumeReclaimPolicy": "Delete", "storageClassName": ""}
        cluster.apply(
            storage_class("keep", "disks.example.com", reclaimPolicy="Retain"),
            volume("own", host_path(users), **deleting),
            volume("local", {"local": {"path": str(users)}}, nodeAffinity=only_on("node-1"), **deleting),
            volume("remote", {"nfs": {"server": "nfs.example.com", "path": "/"}}, **deleting),
            *(claim(name, volumeName=name) for name in ("own", "local", "remote")),
        )
        # A claim with no class would take any of those volumes that is still free.
        until(lambda: {each["status"]["phase"] for each in cluster.list("pv")} == {"Bound"})
        cluster.apply(
            claim("retained", storageClassName="keep"),
            claim("plain"),
            *(pod(name, "host", name) for name in ("own", "local", "remote", "retained", "plain")),
            pod("scratch", "host", ephemeral()),
        )
        cluster.wait()
        for name in ("remote", "retained", "plain", "scratch"):
            cluster.exec(name, "sh", "-c", f"printf {name} > /data/file")
        assert [cluster.exec(name, "cat", "/data/a/1").stdout for name in ("own", "local")] == ["a/1"] * 2
        assert contents(cluster) == ["plain", "remote", "retained", "scratch"]
        retained = cluster.get("pvc/retained")["spec"]["volumeName"]
        cluster.delete("pod/scratch")
        for name in ("own", "local", "remote", "retained", "plain"):
            cluster.delete(f"pod/{name}")
            cluster.delete(f"pvc/{name}")
        until(lambda: contents(cluster) == ["remote", "retained"])
        phases = {"own": "Failed", "local": "Failed", "remote": "Failed", retained: "Released"}
        until(lambda: {v["metadata"]["name"]: v["status"]["phase"] for v in cluster.list("pv")} == phases)
        assert "the data stays" in cluster.why("pv/own")
        assert "claimRef" in cluster.why(f"pv/{retained}")
        cluster.snapshot(snapshot)
        source = {"csi": cluster.get(f"pv/{retained}")["spec"]["csi"]}
        for name in phases:
            cluster.delete(f"pv/{name}")

    with Cluster(snapshot=snapshot) as copy:
        kubectl = kubectl_for(copy.kubeconfig, tmp_path / "cache")
        changes = '{"spec": {"claimRef": null, "persistentVolumeReclaimPolicy": "Delete"}}'
        kubectl("patch", f"pv/{retained}", "-p", changes)
        copy.apply(claim("again", volumeName=retained, storageClassName="keep"), pod("p", "host", "again"))
        copy.wait()
        assert copy.exec("p", "cat", "/data/file").stdout == "retained"
        assert not (copy.dir / "unowned.txt").exists()
        copy.delete("pod/p")
        copy.delete("pvc/again")
        until(lambda: contents(copy) == ["remote"])

    with Cluster(directory) as cluster:
        assert len((directory / "unowned.txt").read_text().splitlines()) == 2
        cluster.apply(volume("found", source), claim("found"), pod("p", "host", "found"))
        cluster.wait()
        assert cluster.exec("p", "cat", "/data/file").stdout == "retained"
    assert is_whole(users)


def test_wait_and_why_name_the_claim_that_holds_a_pod_back():
    with Cluster(offline=True, simulate=True) as cluster:
        cluster.apply(claim("data", storageClassName=""), pod("p", "host", "data"))
        with pytest.raises(TimeoutError, match="no persistent volumes available for this claim"):
            cluster.wait(timeout=1)
        assert "no storage class is set" in cluster.why("pvc/data")
        cluster.apply(volume("v", host_path("/unused")))
        cluster.wait()
        until(lambda: phase(cluster, "pv/v") == "Bound")
        assert "default/data" in cluster.why("pv/v")
