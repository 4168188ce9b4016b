"""Real databases on claims that lose power."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from covey import Cluster
from tests.e2e.faults.test_disks import claim, pod, sh, wait_running
from tests.linux.fuse.mounts import needs_fuse
from tests.support.programs import ROOT, program
from tests.support.waiting import until

pytestmark = needs_fuse
SQLITE = """
import sqlite3, sys
database = sqlite3.connect("/data/" + sys.argv[1], isolation_level=None)
for statement in sys.argv[2:]:
    rows = database.execute(statement).fetchall()
print(*rows, flush=True)
__import__("os")._exit(0)  # closing would checkpoint
"""


def test_the_postgresql_example():
    path = f"{Path(program('initdb')).resolve().parent}:{os.environ['PATH']}"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "examples/power-loss"]
    done = subprocess.run(command, env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout


def test_etcd_keeps_every_acknowledged_key_when_all_members_lose_power(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(program('etcd')).parent}:{os.environ['PATH']}")
    with Cluster(offline=True, fast_probes=True, disk_faults=True) as cluster:
        cluster.apply(ROOT / "examples/etcd.yaml")
        cluster.wait()
        cluster.exec("etcd-0", "sh", "-ec", "for n in $(seq 20); do etcdctl put key$n x; done")
        cluster.faults.power_off("app=etcd").heal()
        cluster.wait()
        get = "etcdctl", "get", "--prefix", "--keys-only", "key"
        keys = until(lambda: cluster.exec("etcd-1", *get, check=False).stdout.split())
        assert set(keys) == {f"key{n}" for n in range(1, 21)}


@pytest.mark.covey(offline=True, disk_faults=True)
def test_power_loss_takes_only_what_that_pod_had_not_synced(covey_cluster):
    cluster = covey_cluster
    cluster.apply(claim("shared"), pod("a", "shared"), pod("b", "shared"))
    wait_running(cluster, "a", "b")

    def sqlite(*arguments):
        return cluster.exec("a", sys.executable, "-SIc", SQLITE, *arguments).stdout.strip()

    for mode in ("full", "off"):
        sqlite(mode, "PRAGMA journal_mode=WAL", "CREATE TABLE t (n)")
    sh(cluster, "a", "echo old >file; sync file .")
    for mode in ("full", "off"):
        sqlite(mode, f"PRAGMA synchronous={mode}", "INSERT INTO t VALUES (1)")
    sh(cluster, "a", "echo new >file; mv file moved; echo a >of-a")
    sh(cluster, "b", "echo b >of-b")
    with cluster.faults.power_off("a"):
        assert sh(cluster, "b", "cat file of-*; test ! -e moved || echo moved").split() == ["old", "b"]
    wait_running(cluster, "a")
    assert [sqlite(mode, "SELECT count(*) FROM t") for mode in ("full", "off")] == ["(1,)", "(0,)"]
