"""A user's program, written against 8c4878a. Never change it to make it pass.

With the argument `disks-and-clocks`, it tries the faults that need FUSE and x86-64.
"""

import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import covey

APP = """
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: example.test/db:1
          args: [infinity]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
"""
RULES = {"images": {"*/db:*": "host"}, "entrypoints": {"*/db:*": "sleep"}, "offline": True}


def command(*words, **options):
    argv = [Path(sys.executable).with_name("covey"), *words]
    return subprocess.check_output(argv, text=True, timeout=60, **options)


def until(check):
    deadline = time.monotonic() + 30
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def container(cluster, pod):
    return cluster.get(pod)["status"]["containerStatuses"][0]


def workloads(cluster):
    cluster.apply(APP)
    cluster.wait("db-0", "db-1", condition="Ready=True", timeout=60, namespace="default")
    assert cluster.exec("db-0", "tee", "/data/x", input=b"\xff\0", text=False).stdout == b"\xff\0"
    old = cluster.get("db-0")["metadata"]["uid"]
    cluster.restart("statefulset/db", namespace="default")
    cluster.wait()
    assert cluster.get("db-0")["metadata"]["uid"] != old
    assert cluster.exec("statefulset/db", "echo", 1).stdout == "1\n"
    with pytest.raises(TimeoutError):
        cluster.exec("db-0", "sleep", "infinity", timeout=0.1)
    with covey.Cluster.attach(cluster.dir) as attached:
        attached.snapshot("seeded")
    assert len(cluster.list("persistentvolumes")) == 2


def faults(cluster):
    shape = {"delay": 0.05, "jitter": "1ms", "loss": 0.02, "rate": 10e6, "one_way": True}
    with cluster.faults.link("db-0", "app=db", **shape, duration="1h", namespace="default") as link:
        cut = cluster.faults.partition("statefulset/db", "@dns", duration=3600)
        assert {fault.id for fault in cluster.faults.list()} == {link.id, cut.id}
        cluster.faults.heal(cut.id)
        [listed] = json.loads(command("fault", "list", "-o", "json", "--dir", cluster.dir))
        assert (listed["id"], listed["kind"]) == (link.id, "link")
        assert listed["endsAt"] > listed["startedAt"]
    held = cluster.faults.kill("db-1", container="app", hold=True)
    until(lambda: not container(cluster, "db-1")["ready"])
    held.heal()
    until(lambda: container(cluster, "db-1")["restartCount"] == 1)
    with pytest.warns(UserWarning, match="disk-faults"):
        cluster.faults.power_off("db-0", duration=0.1)
    until(lambda: container(cluster, "db-0")["restartCount"] == 1)
    with redirect_stdout(io.StringIO()) as schedule:
        chaos = cluster.faults.random("db-0,db-1", seed=1, kinds=["partition"], interval="1h")
    with chaos:
        assert "--seed 1" in schedule.getvalue()
        assert chaos.id in [fault.id for fault in cluster.faults.list()]
    until(lambda: cluster.faults.list() == [])
    return link.id


def evidence(cluster, fault):
    entries = cluster.timeline()
    assert [e["type"] for e in entries if e["name"] == fault] == ["FaultStarted", "FaultEnded"]
    exits = {(e["name"], e["container"], e["exitCode"]) for e in entries if e["type"] == "Exited"}
    assert {("db-0", "app", 255), ("db-1", "app", 137)} <= exits
    assert cluster.save_artifacts("artifacts").samefile("artifacts/timeline.html")
    assert json.loads(Path("artifacts/timeline.json").read_text())[0]["type"] == "ClusterStarted"


def copies():
    with covey.Cluster(snapshot="seeded", strict=False) as copy:
        until(lambda: container(copy, "db-0")["restartCount"] == 1)
        copy.wait("db-0", condition="Ready")
        assert copy.exec("db-0", "cat", "/data/x", text=False).stdout == b"\xff\0"


def disks_and_clocks(cluster):
    cluster.apply(APP)
    cluster.wait()
    with cluster.faults.clock("db-0", offset=-86400, duration=3600, namespace="default"):
        assert int(cluster.exec("db-0", "date", "+%s").stdout) < time.time() - 86000
    write = ("db-0", "sh", "-c", "echo x >/data/x")
    with cluster.faults.disk("db-0", full=True, delay="1ms", duration=3600, namespace="default"):
        assert cluster.exec(*write, check=False).returncode
    with cluster.faults.disk("db-0", error="EIO"):
        assert cluster.exec(*write, check=False).returncode
    cluster.exec(*write)
    command("fault", "clock", "db-1", "--offset", "1h", "--for", "1h", "--dir", cluster.dir)
    assert int(cluster.exec("db-1", "date", "+%s").stdout) > time.time() + 3000
    command("fault", "power-off", "db-1", "--dir", cluster.dir)
    command("fault", "heal", "--dir", cluster.dir)
    until(lambda: container(cluster, "db-1")["restartCount"] == 1)
    command("restart", "statefulset/db", "--dir", cluster.dir)
    command("wait", "statefulset/db", "--timeout", "1m", "--dir", cluster.dir)
    assert container(cluster, "db-1")["restartCount"] == 0


if sys.argv[1:] == ["disks-and-clocks"]:
    with covey.Cluster(disk_faults=True, clock_faults=True, strict=True, **RULES) as running:
        disks_and_clocks(running)
else:
    with covey.Cluster("state", pod_max_pids=500, webhooks=False, network_policy=False, **RULES) as running:
        workloads(running)
        evidence(running, faults(running))
    assert json.loads(command("timeline", "-o", "json", "--dir", "state"))[-1]["type"] == "ClusterStopped"
    copies()
print("done")
