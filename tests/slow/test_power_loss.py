"""SQLite on a shared claim that loses power. The examples do the same to PostgreSQL and etcd."""

import sys

import pytest

from tests.e2e.faults.test_disks import claim, pod, sh, wait_running
from tests.linux.fuse.mounts import needs_fuse

pytestmark = needs_fuse
SQLITE = """
import sqlite3, sys
database = sqlite3.connect("/data/" + sys.argv[1], isolation_level=None)
for statement in sys.argv[2:]:
    rows = database.execute(statement).fetchall()
print(*rows, flush=True)
__import__("os")._exit(0)  # closing would checkpoint
"""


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


@pytest.mark.covey(offline=True, disk_faults=True)
def test_a_node_that_goes_down_loses_unsynced_writes_and_a_kill_does_not(covey_cluster):
    cluster = covey_cluster
    cluster.apply(claim("own"), pod("a", "own"))
    wait_running(cluster, "a")
    sh(cluster, "a", "echo old >file; sync file .; echo new >>file")
    cluster.faults.kill("a")
    wait_running(cluster, "a")
    assert sh(cluster, "a", "cat file").split() == ["old", "new"]
    cluster.faults.node_down(cluster.get("a")["spec"]["nodeName"])
    cluster.apply(pod("b", "own"))
    wait_running(cluster, "b")
    assert sh(cluster, "b", "cat file") == "old"
