"""At most one process under a pod's name."""

import os
import signal
import subprocess
from contextlib import suppress

from covey import Cluster
from tests.e2e.workloads.examples import example
from tests.support.waiting import until


def starts(cluster, count):
    """What each of the first `count` writers found."""

    def read():
        with suppress(Cluster.Error, subprocess.CalledProcessError):  # between two pods
            lines = cluster.exec("writer-0", "cat", "/data/starts").stdout.split()
            return lines if len(lines) >= count else None

    return until(read)


def test_the_lock_is_never_found_held(tmp_path):
    manifest = example("no-service")
    with Cluster(tmp_path / "cluster", offline=True) as cluster:
        cluster.apply(manifest)
        starts(cluster, 1)
        assert [service["metadata"]["name"] for service in cluster.list("services")] == ["kubernetes"]
        assert cluster.exec("writer-0", "getent", "hosts", "writer-0.writer", check=False).returncode == 2
        for count in (2, 3):
            cluster.delete("writer-0", force=True)
            starts(cluster, count)
        cluster.apply(manifest.replace('print("started")', 'print("started anew")'))
        starts(cluster, 4)
        cluster.faults.node_down(cluster.get("writer-0")["spec"]["nodeName"])
        starts(cluster, 5)
        os.kill(int((cluster.dir / "covey.pid").read_text()), signal.SIGKILL)
    with Cluster(tmp_path / "cluster") as cluster:
        assert starts(cluster, 6) == ["free"] * 6
