"""Attaching, waiting for conditions, bytes, and wrong types."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import CalledProcessError

import pytest

from covey import Cluster
from tests.support.manifests import pod

pytestmark = pytest.mark.covey(offline=True, nodes=1)

WIDGETS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


def widget(**condition):
    identity = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}
    return {**identity, "status": {"conditions": [{"type": "Synced", **condition}]}}


@pytest.fixture(scope="module")
def cluster(covey_module_cluster):
    covey_module_cluster.apply(pod("idle"), WIDGETS)
    covey_module_cluster.wait("idle", condition="Ready")
    return covey_module_cluster


def test_attaching_drives_a_cluster_and_leaves_it_running(cluster, monkeypatch, tmp_path):
    monkeypatch.setenv("COVEY_DIR", str(cluster.dir))
    with Cluster.attach() as attached:
        assert attached.exec("idle", "hostname").stdout == "idle\n"
    with pytest.raises(Cluster.Error, match="not running"):
        attached.get("idle")
    with attached:
        assert attached.get("idle") == cluster.get("idle")
    with pytest.raises(Cluster.Error, match="no cluster is running"):
        Cluster.attach(tmp_path)


def test_a_wait_for_a_custom_condition_says_what_is_missing_and_outlasts_it(cluster):
    with pytest.raises(TimeoutError, match="widget/w does not exist"):
        cluster.wait("widget/w", condition="Synced", timeout=0.05)
    cluster.apply(widget(status="False", reason="Lagging", message="3 s behind"))
    with pytest.raises(TimeoutError, match=re.escape("widget/w has Synced=False (Lagging: 3 s behind)")):
        cluster.wait("widget/w", condition="Synced", timeout=0.05)
    cluster.wait("widget/w", condition="synced=false")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(cluster.wait, "widget/w", condition="Synced")
        cluster.apply(widget(status="True"))
        waiting.result()
    cluster.wait("node/node-0", "idle", condition="Ready")
    with pytest.raises(Cluster.Error, match="name the objects"):
        cluster.wait(condition="Ready")


def test_exec_carries_any_bytes(cluster):
    every_byte = bytes(range(256)) * 1000
    assert cluster.exec("idle", Path("/bin/cat"), input=every_byte, text=False).stdout == every_byte
    with pytest.raises(CalledProcessError) as failure:
        cluster.exec("idle", "sh", "-c", r"printf '\377' >&2; exit $0", 3, text=False)
    assert (failure.value.returncode, failure.value.stderr) == (3, b"\xff")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: Cluster(nodes="3"), "nodes must be int, not str"),
        (lambda c: Cluster(offline="no"), "offline must be bool, not str"),
        (lambda c: Cluster(images=["a=host"]), "images must be a mapping of str to str, not list"),
        (lambda c: Cluster(images={"a": None}), "images must be a mapping of str to str"),
        (lambda c: Cluster.attach(3), "dir must be str or PathLike, not int"),
        (lambda c: c.apply([pod("a")]), "manifests must be str or PathLike or a mapping, not list"),
        (lambda c: c.wait(["idle"]), "workloads must be str, not list"),
        (lambda c: c.wait(timeout="5s"), "timeout must be float, not str"),
        (lambda c: c.get(pod("idle")), "name must be str, not dict"),
        (lambda c: c.list("pods", {"app": "a"}), "selector must be str, not dict"),
        (lambda c: c.delete(None), "name must be str, not NoneType"),
        (lambda c: c.logs("idle", container=0), "container must be str, not int"),
        (lambda c: c.exec("idle", "cat", input=3), "input must be str or bytes, not int"),
        (lambda c: c.exec("idle", None), "command must be str or PathLike or a number, not NoneType"),
        (lambda c: c.forward("idle", "80"), "port must be int, not str"),
        (lambda c: c.why(3), "name must be str, not int"),
        (lambda c: c.why(), "Cluster.why(): missing a required argument: 'name'"),
    ],
)
def test_a_wrong_type_is_a_type_error_that_names_the_argument(cluster, call, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        call(cluster)
