"""Image rules, `down`, and what `apply`, `status` and `why` say in a day's work on a chart."""

import json
import os
import re
import shutil
import subprocess

import pytest

from covey import Cluster
from covey.linux.namespaces import remove_tree
from tests.support.command import covey
from tests.support.images import build, busybox_layer, file, oci_archive, tar
from tests.support.programs import program
from tests.support.sleepers import workload
from tests.support.waiting import until


def pod(name, container, **spec):
    containers = [{"name": "main", "image": "host", **container}]
    metadata = {"name": name, "labels": {"app": name}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": containers, **spec},
    }


def shell(script):
    return {"command": ["sh", "-c", script]}


def slow_to_stop(on_term):
    """It is ready only once its handler is in place."""
    probe = {"exec": {"command": ["test", "-e", "/tmp/up"]}, "timeoutSeconds": 30}
    return shell(f"trap '{on_term}' TERM; touch /tmp/up; sleep 999 & wait") | {"readinessProbe": probe}


def config_map(**metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", **metadata}}


def apply(directory, obj, *flags, code=0):
    return covey("apply", "--dir", directory, "-f", "-", *flags, input=json.dumps(obj), code=code)


def up(directory, obj, **options):
    flags = "--offline", "--fast-probes", "--wait", "--dir", directory
    return covey("up", *flags, "-f", "-", input=json.dumps(obj), **options)


def why(directory, name):
    return covey("why", name, "--dir", directory).stdout


def why_says(directory, name, text):
    return until(lambda: (answer := why(directory, name)) and text in answer and answer)


def pod_views(directory):
    overview = json.loads(covey("status", "-o", "json", "--dir", directory).stdout)
    return {view["name"]: view for workload in overview["workloads"] for view in workload["pods"]}


@pytest.fixture
def directory(tmp_path):
    yield tmp_path / "cluster"
    covey("down", "--purge", "--dir", tmp_path / "cluster")


def test_apply_adds_rules_that_waiting_containers_and_snapshots_get(tmp_path):
    mongo = pod("db", {"image": "docker.io/library/mongo:8.0", "args": ["-c", "exec sleep 999"]})
    with Cluster(offline=True, images={"redis:*": "host"}, entrypoints={"redis:*": "true"}) as cluster:
        cluster.apply(mongo)
        why_says(cluster.dir, "db", "no --image rule matches docker.io/library/mongo:8.0: 'redis:*=host'")
        apply(cluster.dir, mongo, "--image", "mongo:*=host")
        why_says(
            cluster.dir, "db", "no --entrypoint rule matches docker.io/library/mongo:8.0: 'redis:*=true'"
        )
        apply(cluster.dir, mongo, "--entrypoint", "", "--entrypoint", "mongo:*=env 'A=b c' sh", "--wait")
        apply(cluster.dir, config_map(name="Bad Name"), "--image", "mongo:*=other", code=1)
        cluster.snapshot(tmp_path / "snapshot")
    with Cluster(snapshot=tmp_path / "snapshot") as copy:
        copy.wait()
        until(lambda: "A=b c" in copy.exec("db", "cat", "/proc/1/environ").stdout.split("\0"))
        settings = json.loads((copy.dir / "settings.json").read_text())
    assert settings["images"] == [["mongo:*", "host"], ["redis:*", "host"]]
    assert settings["entrypoints"] == [["mongo:*", "env 'A=b c' sh"]]


def test_down_names_the_pods_that_it_killed(directory):
    up(directory, pod("db", slow_to_stop("sleep 999")))
    assert "not a time" in covey("down", "--grace", "soon", "--dir", directory, code=2).stderr
    said = covey("down", "--dir", directory).stderr
    assert "killed db, which had not stopped in time; `covey down --grace 60s`" in said
    assert "killed" not in covey("down", "--grace", "60s", "--dir", directory).stderr


@pytest.mark.parametrize(
    ("grace", "own", "seconds", "written"),
    [("120s", 1, 4, ["saved"]), ("pod", 120, 11, ["hook", "saved"])],  # after 10 s, a hung cluster is killed
)
def test_down_waits_for_its_grace(directory, tmp_path, grace, own, seconds, written):
    (out := tmp_path / "out").mkdir()
    container = slow_to_stop(f"sleep {seconds}; echo saved >>/out/log; exit") | {
        "lifecycle": {"preStop": {"exec": shell("echo hook >>/out/log")}},
        "volumeMounts": [{"name": "out", "mountPath": "/out"}],
    }
    volumes = [{"name": "out", "hostPath": {"path": str(out)}}]
    up(directory, pod("db", container, volumes=volumes, terminationGracePeriodSeconds=own))
    assert "killed" not in covey("down", "--grace", grace, "--dir", directory).stderr
    assert (out / "log").read_text().split() == written


def test_an_earlier_failure_fails_only_the_command_that_applies_it(directory):
    failing = pod("test", shell("exit 1"), restartPolicy="Never")
    up(directory, failing, code=None)
    why_says(directory, "test", "has failed")
    warning = "Warning: pod/test failed before this command"
    assert warning in apply(directory, config_map(), "--wait").stderr
    assert "a workload failed" in apply(directory, failing, "--wait", code=1).stderr
    apply(directory, pod("cut", {"command": ["sleep", "999"]}, restartPolicy="Never"), "--wait")
    covey("down", "--dir", directory)
    said = covey("up", "--wait", "--dir", directory).stderr
    assert warning in said
    assert "pod/cut failed before this command" in said


def test_apply_warns_of_a_helm_hook():
    with Cluster(simulate=True) as cluster:
        said = apply(cluster.dir, config_map(annotations={"helm.sh/hook": "pre-delete"})).stderr
    assert "configmap/settings is a Helm hook for pre-delete" in said


def test_why_names_the_budget_and_the_pod_that_block_a_drain():
    labels = {"matchLabels": {"app": "db"}}
    apart = [{"topologyKey": "kubernetes.io/hostname", "labelSelector": labels}]
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    template = {
        "metadata": {"labels": {"app": "db"}},
        "spec": pod("db", shell("true"), affinity=affinity)["spec"],
    }
    named = {"metadata": {"name": "db"}}
    members = {"replicas": 3, "selector": labels, "template": template}
    budget = {"maxUnavailable": 1, "selector": labels}
    with Cluster(simulate=True) as cluster:
        cluster.apply(
            {"apiVersion": "apps/v1", "kind": "StatefulSet", **named, "spec": members},
            {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", **named, "spec": budget},
        )
        cluster.wait()
        why_says(cluster.dir, "pdb/db", "allows 1 eviction: it needs 2 healthy, and has 3")
        nodes = [cluster.get(f"db-{ordinal}")["spec"]["nodeName"] for ordinal in range(3)]
        drain = [program("kubectl"), "--kubeconfig", cluster.dir / "kubeconfig", "drain", nodes[2]]
        subprocess.run(drain, check=True, capture_output=True, timeout=120)
        for name in ("pdb/db", "db-0", f"node/{nodes[0]}"):
            answer = why_says(cluster.dir, name, "fits on no node")
            assert "poddisruptionbudget/db allows no eviction" in answer
            assert "pod/db-2 is not ready" in answer
        assert "a drain cannot evict db-0" in answer
        assert "after `covey down --grace pod`, start covey with more --nodes" in answer


@pytest.mark.parametrize(
    ("rule", "helps"),
    [({"minAvailable": 1}, True), ({"minAvailable": "100%"}, False), ({"maxUnavailable": 0}, False)],
)
def test_why_advises_another_replica_only_if_the_budget_would_then_spare_one(rule, helps):
    members = workload("StatefulSet", "db")
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"}}
    with Cluster(simulate=True) as cluster:
        cluster.apply(members, budget | {"spec": {"selector": members["spec"]["selector"], **rule}})
        cluster.wait()
        answer = why_says(cluster.dir, "pdb/db", "it needs 1 healthy, and has 1")
    assert ("add a replica" in answer) == helps


def test_why_lets_a_pod_finish_stopping(directory):
    up(directory, pod("db", slow_to_stop("sleep 999"), terminationGracePeriodSeconds=600))
    delete = [
        program("kubectl"),
        "--kubeconfig",
        directory / "kubeconfig",
        "delete",
        "pod/db",
        "--wait=false",
    ]
    subprocess.run(delete, check=True, capture_output=True, timeout=120)
    answer = why(directory, "db")
    used, left = map(int, re.search(r"used (\d+) s of .* has (\d+) s left", answer).groups())
    assert used + left == 600
    assert used < left
    assert "let it finish" in answer
    assert "--force" not in answer
    covey("down", "--grace", "0", "--dir", directory)


def test_up_and_why_say_that_the_folder_and_path_changed(directory, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "server").write_text("#!/bin/sh\nexec sleep 999\n")
    (programs / "server").chmod(0o755)
    env = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"}
    assert "Warning" not in up(directory, pod("db", {"command": ["server"]}), env=env, cwd=programs).stderr
    covey("down", "--dir", directory)
    change = f"the working directory was {programs}, and is now /; PATH has lost {programs}"
    assert change in covey("up", "--detach", "--dir", directory, cwd="/").stderr
    answer = why_says(directory, "db", change)
    assert "correct its command" not in answer
    assert "`covey down --grace pod`" in answer


def test_status_counts_restarts_as_kubectl_does(directory):
    init = [{"name": "init", "image": "host", "command": ["true"]}]
    up(directory, pod("db", {"command": ["sleep", "999"]}, initContainers=init))
    covey("down", "--dir", directory)
    covey("up", "--wait", "--dir", directory)
    with Cluster.attach(directory) as cluster:
        assert cluster.get("db")["status"]["initContainerStatuses"][0]["restartCount"] == 1
    assert pod_views(directory)["db"]["restarts"] == 1


def test_status_marks_a_pod_whose_image_was_replaced(tmp_path, monkeypatch):
    def load(version):
        image = build(busybox_layer(), tar(file("version", version)), Cmd=["/bin/sleep", "999"])
        (tmp_path / "image.tar").write_bytes(oci_archive(image, "app:dev"))
        covey("image", "load", tmp_path / "image.tar", "--name", "app:dev")

    # The cluster starts from the part of a cache that docs/ci.md keeps.
    monkeypatch.setenv("COVEY_CACHE", str(tmp_path / "first"))
    load("1")
    for part in ("images/v1/blobs", "images/v1/names"):
        shutil.copytree(tmp_path / "first" / part, tmp_path / "cache" / part)
    monkeypatch.setenv("COVEY_CACHE", str(tmp_path / "cache"))
    try:
        with Cluster(offline=True, images={"published:*": "app:dev"}) as cluster:
            cluster.apply(pod("old", {"image": "published:1"}))
            cluster.wait()
            assert not pod_views(cluster.dir)["old"]["stale"]
            load("2")
            cluster.apply(pod("new", {"image": "app:dev"}))
            cluster.wait()
            stale = {name: view["stale"] for name, view in pod_views(cluster.dir).items()}
            assert stale == {"old": True, "new": False}
            assert "old stale image" in covey("status", "--dir", cluster.dir).stdout
    finally:
        remove_tree(tmp_path / "cache")
