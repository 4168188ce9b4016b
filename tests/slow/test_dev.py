"""`covey dev`, and the commands that take a workload's name, with real pods."""

import json
import os
import py_compile
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from covey import Cluster
from covey.api.objects import is_terminating, uid_of
from tests.e2e.workloads.examples import example
from tests.support.command import COVEY, covey
from tests.support.sleepers import workload
from tests.support.waiting import until


def uids(cluster, selector=""):
    pods = cluster.list("pods", selector)
    return {uid_of(p) for p in pods if p["status"]["phase"] == "Running" and not is_terminating(p)}


def save(path, *contents):
    """As editors do, by a rename."""
    backup = path.with_name(f"{path.name}~")
    backup.write_text("\n---\n".join(c if isinstance(c, str) else json.dumps(c) for c in contents))
    backup.replace(path)


@contextmanager
def dev(folder, *flags):
    log = folder / "dev.log"
    command = [COVEY, "dev", "--offline", "--dir=state", "-f", "app.yaml", *flags]
    with log.open("w") as output:
        # A suite that runs in the background, or under nohup, would hand down ignored signals.
        process = subprocess.Popen(
            ["env", "--default-signal", *command], cwd=folder, stdout=output, stderr=output
        )
    try:
        until(lambda: "watching" in log.read_text() or process.poll() is not None, 60)
        assert process.poll() is None, log.read_text()
        with Cluster.attach(folder / "state") as cluster:
            cluster.wait()
            yield cluster, log.read_text, process
    finally:
        covey("down", "--purge", "--dir=state", cwd=folder)
        process.wait(60)
        print(log.read_text())
    assert "Traceback" not in log.read_text()


def test_a_save_during_a_build_and_the_builds_output_cause_one_restart(tmp_path):
    project, gate = tmp_path / "project", tmp_path / "gate"
    project.mkdir()
    command = ["sh", "-c", "cat built; exec sleep 1000"]
    save(project / "app.yaml", workload("StatefulSet", "web", command, image="example.com/web"))
    for name in ("source", "built"):
        save(project / name, "one\n")
    build = (
        f"cp source built; date +%N > stamp; echo copied; until [ -e {gate} ]; do sleep 0.05; done; "
        "! grep broken built"
    )
    with dev(project, "--watch=.", "--build", build, "--image=example.com/*=host") as (cluster, log, _):
        until(lambda: "web-0 | one" in log())  # or a slow first pod could read a later build
        try:
            save(project / "source", "two\n")
            until(lambda: "build | copied" in log())
            save(project / "source", "three\n")
        finally:
            gate.touch()
        until(lambda: "web-0 | three" in log())
        running = until(lambda: uids(cluster))
        save(project / "source", "broken\n")
        until(lambda: "the build exited with code 1" in log())
        assert uids(cluster) == running
        assert log().count("restarted") == 1
        save(project / "source", "four\n")
        until(lambda: "web-0 | four" in log() and log().count("restarted") == 2)


def test_manifests_are_applied_and_only_the_named_workload_restarts(tmp_path):
    web = workload("StatefulSet", "web", ["python3", "-uc", "import app, time; time.sleep(1000)"])
    source = tmp_path / "app.py"
    save(tmp_path / "app.yaml", web, workload("Deployment", "other"))
    save(source, "print('one')")
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    with dev(tmp_path, "--watch=app.py=statefulset/web") as (cluster, log, _):
        until(lambda: "web-0 | one" in log())
        others, edited = uids(cluster, "app=other"), tmp_path / "edited"
        edited.write_text("print('two')")
        os.utime(edited, ns=(source.stat().st_mtime_ns,) * 2)  # the same size and second
        edited.replace(source)
        until(lambda: "web-0 | two" in log())
        save(tmp_path / "app.yaml", "kind: [")
        until(lambda: "dev | error: " in log())
        web["spec"]["replicas"] = 2
        save(tmp_path / "app.yaml", web)
        until(lambda: "deployment/other has left the manifests" in log() and "web-1 | two" in log())
        assert uids(cluster, "app=other") == others


def stubborn(name, namespace="default"):
    """It is ready only once it ignores SIGTERM."""
    command = ["sh", "-c", "trap : TERM; touch /tmp/up; while :; do sleep 1; done"]
    obj = workload("StatefulSet", name, command)
    obj["metadata"]["namespace"] = namespace
    pod = obj["spec"]["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 600
    probe = {"exec": {"command": ["test", "-e", "/tmp/up"]}, "timeoutSeconds": 30}
    pod["containers"][0]["readinessProbe"] = probe
    return obj


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_a_signal_ends_the_build_too(tmp_path, number, code):
    save(tmp_path / "app.yaml", stubborn("db") if number == signal.SIGINT else workload("StatefulSet", "db"))
    save(tmp_path / "source", "one")
    build = """sh -c 'trap "" TERM; echo $$ > pid; echo began; exec sleep 200'; true"""
    with dev(tmp_path, "--fast-probes", "--watch=source", "--build", build) as (_, log, process):
        save(tmp_path / "source", "two")
        until(lambda: "build | began" in log())
        process.send_signal(number)
        assert process.wait(60) == code
        until(lambda: has_ended(int((tmp_path / "pid").read_text())))
        assert ("killed db-0, which had not stopped in time" in log()) == (number == signal.SIGINT)


def test_the_first_build_makes_the_program_and_leaves_a_daemon(tmp_path):
    save(tmp_path / "app.yaml", workload("StatefulSet", "other"))
    save(tmp_path / "source", "#!/bin/sh\necho serving; exec sleep 1000\n")
    daemon = "timeout 200 sh -c 'until [ -e gate ]; do sleep 0.05; done; echo late'"
    rules = "--image=app=host", "--entrypoint=app=./server"
    with dev(tmp_path, "--watch=source", f"--build=install source server; {daemon} &", *rules) as (
        cluster,
        log,
        _,
    ):
        try:
            save(tmp_path / "app.yaml", workload("StatefulSet", "web", [], image="app"))
            until(lambda: "StartError" in json.dumps(cluster.get("web-0")))
            (tmp_path / "source").touch()
            until(lambda: "statefulset/web restarted" in log() and "web-0 | serving" in log())
        finally:
            (tmp_path / "gate").touch()
        until(lambda: "build | late" in log())


def test_a_workload_in_another_namespace_that_is_slow_to_stop(tmp_path):
    shop = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}
    save(tmp_path / "app.yaml", shop, stubborn("db", "shop"))
    for name in ("own", "shared"):
        save(tmp_path / name, "one")
    with dev(tmp_path, "--fast-probes", "--watch=own=sts/db", "--watch=shared") as (_, log, _):
        save(tmp_path / "own", "two")
        until(lambda: "statefulset/db (in shop) restarted" in log())
        until(lambda: "still stopping: db-0 (in shop), for up to" in log())
        save(tmp_path / "shared", "two")
        until(lambda: "statefulset/db (in shop) has only pods that are stopping" in log())
        assert "error" not in log()


def test_a_fault_on_a_workload_keeps_its_whole_selector():
    web = workload("Deployment", "web")
    web["spec"]["selector"] = {
        "matchExpressions": [
            {"key": "app", "operator": "In", "values": ["web", "www"]},
            {"key": "canary", "operator": "DoesNotExist"},
        ]
    }
    with Cluster(offline=True) as cluster:
        cluster.apply(web)
        cluster.wait()
        with cluster.faults.partition("deployment/web", "@dns") as fault:
            assert "app in (web,www),!canary <-x-> @dns" in str(fault)


@pytest.mark.parametrize("kind", ["LeaderWorkerSet", "Deployment", "DaemonSet", "Job", "DisaggregatedSet"])
def test_every_kind_is_reached_and_restarted_by_name(kind):
    name = f"{kind.lower()}/llm"
    with Cluster(offline=True, fast_probes=True) as cluster:
        cluster.apply(example("disaggregated") if kind == "DisaggregatedSet" else workload(kind, "llm"))
        if kind != "Job":
            cluster.wait(name)
        old = until(lambda: uids(cluster))
        assert cluster.exec(name, "cat", "/etc/hostname").stdout.startswith("llm-")
        with cluster.faults.partition(name, "@dns") as fault:
            assert "=" in str(fault)
        cluster.restart(name)
        until(lambda: len(uids(cluster) - old) == len(old), 60)


def test_the_commands():
    with Cluster(offline=True, fast_probes=True) as cluster:

        def run(*words, code=0):
            done = covey(*words, code=code, env={**os.environ, "COVEY_DIR": str(cluster.dir)})
            return done.stdout + done.stderr

        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        web = workload("StatefulSet", "web", ["python3", "-m", "http.server", "8080", "--directory", "/data"])
        web["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
        web["spec"]["template"]["spec"]["containers"][0] |= {
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "readinessProbe": {"tcpSocket": {"port": 8080}},
        }
        labels = {"example.com/key": "", "app.kubernetes.io/name": "x", "deployment/web": ""}
        cluster.apply(web, workload("Deployment", "other", labels=labels))
        assert "Every workload is ready" in run("wait")
        run("exec", "sts/web", "--", "sh", "-c", "echo kept > /data/file")
        assert run("debug", "sts/web", "--", "cat", "/proc/1/root/data/file").startswith("kept")
        with cluster.forward("sts/web", 8080) as address:
            assert run("restart", "sts/web") == "statefulset/web restarted\n"
            run("wait", "sts/web")
            assert build_opener(ProxyHandler({})).open(f"http://{address}/file").read() == b"kept\n"
        for selector in ("example.com/key", "app.kubernetes.io/name=x", "deployment/web"):
            with cluster.faults.partition(selector, "statefulset/web") as fault:
                assert f"{selector} <-x-> app=web" in str(fault)
        with cluster.faults.pause("sts/web,deployment/other") as fault:
            assert "web-0" in str(fault)
        with pytest.raises(Cluster.Error, match="did you mean web"):
            cluster.faults.pause("statefulset/wob")
        cluster.apply(workload("Job", "once", backoffLimit=0))
        old = until(lambda: uids(cluster, "app=once")) | uids(cluster)
        assert "backoffLimit" in run("restart", "sts/web", "job/once", code=1)
        assert uids(cluster) == old
        assert "job/once" in run("why")
        for command in ("wait", "why"):
            assert "there is no namespace 'defualt'; did you mean default?" in run(
                command, "-n", "defualt", code=1
            )
        assert json.loads(run("why", "-n", "kube-system", "-o", "json")) == []
