"""A user's program, written against 0b619be. Never change it to make it pass."""

import json
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

import covey

APP = Path(__file__).parents[1] / "app.yaml"
NOTE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: note}\ndata: {a: b}\n"


def command(*words, **options):
    argv = [Path(sys.executable).with_name("covey"), *words]
    return subprocess.check_output(argv, text=True, timeout=60, **options)


def workloads(cluster):
    cluster.apply(APP, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}})
    cluster.apply(NOTE, namespace="other")
    cluster.wait("statefulset/web", "lws/model", timeout=60, namespace="default")
    assert cluster.kubeconfig == cluster.dir / "kubeconfig"
    assert cluster.get("configmap/note", namespace="other")["data"] == {"a": "b"}
    assert [pod["metadata"]["name"] for pod in cluster.list("pods", "app=web")] == ["web-0", "web-1"]
    assert "started" in cluster.logs("web-0", container="server", previous=False, namespace="default")
    assert "web" in cluster.why("statefulset/web", namespace="default")
    assert cluster.exec("web-0", "tee", "/data/x", container="server", input="hi", timeout=30).stdout == "hi"
    assert cluster.exec("web-0", "false", check=False, namespace="default").returncode == 1
    with pytest.raises(subprocess.CalledProcessError):
        cluster.exec("web-0", "false")
    with cluster.forward("web-1", 8080, namespace="default") as address:
        connection = HTTPConnection(address, timeout=30)
        connection.request("GET", "/hostname")
        assert connection.getresponse().read().strip() == b"web-1"
    cluster.delete("configmap/note", force=True, namespace="other")
    with pytest.raises(covey.Cluster.Error):
        cluster.get("configmap/note", namespace="other")


def commands(cluster):
    here = ("--dir", cluster.dir)
    assert "note" in command(
        "apply", "-f", "-", "--wait", "--timeout", "1m", "-n", "other", *here, input=NOTE
    )
    assert (
        command("exec", "-i", "-c", "server", *here, "web-0", "--", "cat", "/data/x", "-", input="!") == "hi!"
    )
    route = json.loads(command("route", "web-0", "front", "--output", "json", *here))
    assert "web-0" in [endpoint["pod"] for endpoint in route["ports"][0]["endpoints"] if endpoint["chosen"]]


def faults(cluster):
    cluster.faults.partition("web-0", "web-1", one_way=True, namespace="default")
    cluster.faults.pause("model-0", namespace="default")
    cluster.faults.kill("web-1", namespace="default")
    deadline = time.monotonic() + 30
    while not cluster.get("web-1")["status"]["containerStatuses"][0]["restartCount"]:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert "started" in cluster.logs("web-1", previous=True)
    cluster.faults.node_down("node-1")
    status = json.loads(command("status", "-o", "json", "--dir", cluster.dir))
    assert {"partition web-0 -x-> web-1", "node-down node-1"} <= set(status["faults"])
    nodes = [(node["name"], node["zone"], node["ready"]) for node in status["nodes"]]
    assert nodes == [("node-0", "zone-a", True), ("node-1", "zone-a", False)]
    cluster.faults.heal()


flags = {"nodes": 2, "zones": 1, "offline": True, "simulate": False, "fast_probes": True}
with covey.Cluster("state", images={"*/web:*": "host"}, **flags) as running:
    workloads(running)
    commands(running)
    faults(running)
command("down", "--purge", "--dir", "state")
assert not Path("state").exists()
print("done")
