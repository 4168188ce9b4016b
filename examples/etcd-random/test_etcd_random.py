"""pytest examples/etcd-random, with etcd and etcdctl on PATH. Set SEED to try another schedule."""

import os
from itertools import count
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.covey(offline=True, fast_probes=True, disk_faults=True)
CLIENT = """
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  containers: [{name: client, image: host, command: [sleep, infinity]}]
"""


def keys_lost(cluster, *flags, **schedule):
    """Writes throughout a random schedule, and then cuts every member's power at once."""

    def etcdctl(member, timeout, *arguments, **options):
        flags = f"--endpoints=etcd-{member}.etcd:2379", f"--command-timeout={timeout}"
        return cluster.exec("client", "etcdctl", *flags, *arguments, **options)

    service, members = yaml.safe_load_all((Path(__file__).parent.parent / "etcd.yaml").read_text())
    members["spec"]["template"]["spec"]["containers"][0]["command"] += flags
    cluster.apply(service, members, CLIENT)
    cluster.wait()
    for member in range(3):  # or without fsync, a member would forget even its peers
        cluster.exec(f"etcd-{member}", "sync", "--file-system", "/data")

    acknowledged = set()
    cluster.faults.random("app=etcd", seed=int(os.environ.get("SEED", "1")), **schedule)
    for number in count():
        if etcdctl(number % 3, "300ms", "put", f"key{number}", "x", check=False).returncode == 0:
            acknowledged.add(f"key{number}")
        if not cluster.faults.list():
            break
    assert acknowledged

    cluster.faults.power_off("app=etcd").heal()
    cluster.wait()
    kept = [set(etcdctl(member, "30s", "get", "--prefix", "key").stdout.split()) for member in range(3)]
    return acknowledged - set.intersection(*kept)


def test_every_acknowledged_key_survives(covey_cluster):
    assert not keys_lost(covey_cluster, interval="1500ms", duration="15s")


def test_without_fsync_acknowledged_keys_are_lost(covey_cluster):
    assert keys_lost(covey_cluster, "--unsafe-no-fsync", kinds=["partition", "link"], interval=1, duration=3)
