"""Redraws docs/timeline.png from a real run of examples/etcd.yaml. It needs etcd and chromium on PATH.

Run it from the top of the checkout, as `python -m scripts.timeline_picture`.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from covey import Cluster
from covey.testing.artifacts import save_cluster_artifacts
from tests.slow.evidence.browser import chromium

with TemporaryDirectory() as scratch, Cluster(offline=True, fast_probes=True) as cluster:
    cluster.apply("examples/etcd.yaml")
    cluster.wait()
    time.sleep(2)
    with cluster.faults.partition("etcd-0", ["etcd-1", "etcd-2"]):
        time.sleep(8)
    cluster.wait()
    time.sleep(1)
    cluster.faults.kill("etcd-2")
    cluster.wait()
    time.sleep(3)
    page = save_cluster_artifacts(cluster, Path(scratch, "artifacts"), "examples/etcd.yaml")
    with chromium(Path(scratch, "profile")) as browser:
        browser.open(page, width=1200, height=520)
        browser.click("#lane-2 .cross")
        browser.screenshot(Path("docs/timeline.png"))
