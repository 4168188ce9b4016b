import os

import pytest

from covey import Cluster
from covey.api.objects import has_condition, uid_of
from tests.support.programs import ROOT, program, public_manifests
from tests.support.waiting import until

MEMBERS = ["etcd-0", "etcd-1", "etcd-2"]


@pytest.fixture(autouse=True)
def etcd_on_path(monkeypatch):
    directories = [os.path.dirname(program(name)) for name in ("etcd", "etcdctl")]
    monkeypatch.setenv("PATH", os.pathsep.join([*directories, os.environ["PATH"]]))


def read_everywhere(cluster, key):
    """Each member's own copy."""
    command = ("etcdctl", "get", key, "--print-value-only", "--consistency=s")
    return [cluster.exec(member, *command).stdout.strip() for member in MEMBERS]


def test_etcd_keeps_its_data_through_losing_every_pod_and_through_down_and_up(tmp_path):
    with Cluster(tmp_path, offline=True, fast_probes=True) as cluster:
        cluster.apply(ROOT / "examples/etcd.yaml")
        cluster.wait()
        cluster.exec("etcd-0", "etcdctl", "put", "first", "1")
        lost = set(map(uid_of, cluster.list("pods")))
        for member in MEMBERS:
            cluster.delete(member, force=True)
        until(
            lambda: (
                sum(has_condition(p, "Ready") and uid_of(p) not in lost for p in cluster.list("pods")) == 3
            )
        )
        until(lambda: read_everywhere(cluster, "first") == ["1"] * 3)
        cluster.exec("etcd-1", "etcdctl", "put", "second", "2")
    with Cluster(tmp_path) as cluster:
        cluster.wait()
        until(
            lambda: read_everywhere(cluster, "first") + read_everywhere(cluster, "second") == list("111222")
        )


def test_the_manifest_from_etcds_documentation_runs_on_the_hosts_etcd():
    published = [path for path in public_manifests() if path.name == "etcd-docs.yaml"]
    if not published:
        pytest.skip("the public manifests are absent")
    # Older etcds have neither of its probe paths, and every one has /health.
    manifest = published[0].read_text().replace("/readyz", "/health").replace("/livez", "/health")
    with Cluster(offline=True, fast_probes=True, images={"*/etcd:*": "host"}) as cluster:
        cluster.apply(manifest)
        cluster.wait()
        cluster.exec("etcd-0", "etcdctl", "put", "key", "value")
        until(lambda: read_everywhere(cluster, "key") == ["value"] * 3)
