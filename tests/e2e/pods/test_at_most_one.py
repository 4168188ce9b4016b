"""Two processes never run under one pod name: each run holds a lock, and notes if it could not get it."""

import os
import signal

from covey import Cluster
from tests.e2e.pods.namespace import PodNamespace, mounts, pod, sh
from tests.support.waiting import until

# It ignores SIGTERM, and a child in a session of its own holds the lock too.
SCRIPT = """
trap '' TERM; exec 9>/out/lock
flock -n 9 && echo alone >> /out/log || echo overlap >> /out/log
setsid sleep 600 & exec sleep 600
"""


def singleton(directory):
    volumes = [{"name": "out", "hostPath": {"path": str(directory)}}]
    spec = pod(sh(SCRIPT, volumeMounts=mounts(out="/out")), volumes=volumes, terminationGracePeriodSeconds=1)
    template = {"metadata": {"labels": {"app": "one"}}, "spec": spec["spec"]}
    body = {"selector": {"matchLabels": {"app": "one"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "one"}, "spec": body}


def assert_runs(directory, count):
    log = directory / "log"
    until(lambda: log.exists() and len(log.read_text().split()) >= count)
    assert log.read_text().split() == ["alone"] * count


def test_across_forced_deletion_even_of_a_successor_that_is_still_waiting(ns, tmp_path):
    ns.apply(singleton(tmp_path))
    assert_runs(tmp_path, 1)
    ns.delete("one-0", force=True)
    until(ns.names)
    ns.delete("one-0", force=True)
    assert_runs(tmp_path, 2)


def test_across_deletion_a_kill_and_a_node_going_down(ns, tmp_path):
    ns.apply(singleton(tmp_path))
    assert_runs(tmp_path, 1)
    ns.delete("one-0")
    assert_runs(tmp_path, 2)
    ns.cluster.faults.kill("one-0", namespace=ns.namespace)
    assert_runs(tmp_path, 3)
    node = ns.ready("one-0")["spec"]["nodeName"]
    try:
        ns.cluster.faults.node_down(node)
        assert_runs(tmp_path, 4)
        assert ns.ready("one-0")["spec"]["nodeName"] != node
    finally:
        ns.cluster.faults.heal()


def test_across_a_crash_of_covey_after_which_pods_resume(tmp_path):
    with Cluster(tmp_path / "state", offline=True) as cluster:
        ns = PodNamespace(cluster)
        ns.apply(singleton(tmp_path), pod(sh("echo done"), name="done", restartPolicy="Never"))
        ns.start(pod(sh(), name="once", restartPolicy="Never"))
        ns.start(pod(sh(), initContainers=[sh("true", "init")]))
        ns.finished("done")
        before = ns.ready("one-0")
        assert_runs(tmp_path, 1)
        os.kill(int((cluster.dir / "covey.pid").read_text()), signal.SIGKILL)
    with Cluster(tmp_path / "state") as cluster:
        ns = PodNamespace(cluster)
        assert_runs(tmp_path, 2)
        after = ns.ready("one-0")
        assert after["metadata"]["uid"] == before["metadata"]["uid"]
        assert after["status"]["podIP"] == before["status"]["podIP"]
        assert ns.status("lastState", "terminated", "reason", name="one-0") == "Unknown"
        assert ns.ready()["status"]["initContainerStatuses"][0]["restartCount"] == 1
        assert (ns.finished("done")["phase"], ns.logs("done")) == ("Succeeded", "done\n")
        assert ns.finished("once")["phase"] == "Failed"
        ns.delete("statefulset/one")
