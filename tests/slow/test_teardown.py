"""However a cluster is discarded, its pods get SIGTERM first, so that what they write at exit is kept."""

import json

import pytest

from covey import Cluster
from tests.e2e.pods.namespace import exec_action, mounts, pod, sh
from tests.support.command import covey


def with_cluster(manifest):
    with Cluster(offline=True) as cluster:
        cluster.apply(manifest)
        cluster.wait()


def with_run(manifest):
    covey("run", "--offline", "-f", manifest, "--", "true")


def with_purge(manifest):
    directory = ("--dir", manifest.with_name("cluster"))
    try:
        covey("up", "--offline", "--wait", "-f", manifest, *directory)
    finally:
        covey("down", "--purge", *directory)


@pytest.mark.parametrize("start_and_end", [with_cluster, with_run, with_purge])
def test_pods_get_sigterm(tmp_path, start_and_end):
    container = sh(
        "trap 'echo covered >/out/coverage; exit' TERM; touch /tmp/trapped; sleep 600 & wait",
        volumeMounts=mounts(out="/out"),
        readinessProbe=exec_action("test -e /tmp/trapped"),
    )
    manifest = tmp_path / "pod.json"
    manifest.write_text(
        json.dumps(pod(container, volumes=[{"name": "out", "hostPath": {"path": str(tmp_path)}}]))
    )
    start_and_end(manifest)
    assert (tmp_path / "coverage").read_text() == "covered\n"
