"""pytest examples/test_etcd_partition.py, with etcd and etcdctl on PATH."""

import json
from pathlib import Path

import pytest

MEMBERS = ["etcd-0", "etcd-1", "etcd-2"]


@pytest.mark.covey(offline=True, fast_probes=True)
def test_no_acknowledged_write_is_lost(covey_cluster):
    def etcdctl(pod, *arguments):
        return covey_cluster.exec(pod, "etcdctl", "--command-timeout=1s", *arguments, check=False)

    def put(pod, key, tries):
        return any(etcdctl(pod, "put", key, "x").returncode == 0 for _ in range(tries))

    def leads(pod):
        status = json.loads(etcdctl(pod, "endpoint", "status", "-w", "json").stdout)[0]["Status"]
        return status.get("leader") == status["header"]["member_id"]

    covey_cluster.apply(Path(__file__).with_name("etcd.yaml"))
    covey_cluster.wait()
    assert put("etcd-0", "before", tries=30)
    old_leader = next(filter(leads, MEMBERS))
    majority = [pod for pod in MEMBERS if pod != old_leader]

    covey_cluster.faults.partition(old_leader, "app=etcd")
    assert not put(old_leader, "unacknowledged", tries=1)
    assert put(majority[0], "during", tries=30)
    assert any(map(leads, majority))

    covey_cluster.faults.heal()
    assert put(old_leader, "after", tries=30)
    assert {"before", "during", "after"} <= set(etcdctl(old_leader, "get", "--prefix", "").stdout.split())
