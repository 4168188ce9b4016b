"""Every way to start and stop a cluster."""

import json
import os
import signal
import socket
import stat
import subprocess
from functools import partial
from pathlib import Path

import pytest

from covey import Cluster
from tests.support.command import COVEY, covey, process_tree, survivors
from tests.support.manifests import SERVE, config_map, pod, probe, service, stateful_set
from tests.support.programs import ROOT, program
from tests.support.waiting import until

CLAIM = {
    "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
}


def write(path, *objects):
    path.write_text("\n---\n".join(map(json.dumps, objects)))
    return path


@pytest.fixture
def directory(tmp_path):
    yield tmp_path / "cluster"
    covey("down", "--purge", "--dir", tmp_path / "cluster")


def init_pid(directory):
    return int((directory / "covey.pid").read_text())


def host_state(directory):
    mounts = [line for line in Path("/proc/self/mounts").read_text().splitlines() if str(directory) in line]
    return mounts, socket.if_nameindex(), Path("/proc/net/route").read_text()


def test_down_and_kill_leave_nothing_and_up_resumes(tmp_path, directory):
    slow_start = ["sh", "-c", f"date >> /data/starts; sleep 0.3; exec {' '.join(SERVE)}"]
    keeper = stateful_set(
        "keeper",
        1,
        slow_start,
        spec={"volumeClaimTemplates": [CLAIM]},
        volumeMounts=[{"name": "data", "mountPath": "/data"}],
        readinessProbe=probe(tcpSocket={"port": 8080}),
    )
    app, before = write(tmp_path / "app.yaml", keeper), host_state(directory)
    covey(
        "up",
        "--dir",
        directory,
        "--offline",
        "--fast-probes",
        "--nodes",
        4,
        "--zones",
        2,
        "--wait",
        "-f",
        app,
    )
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert host_state(directory) == before
    kubeconfig = (directory / "kubeconfig").read_text()
    assert "in use by a running cluster" in covey("up", "--dir", directory, "--detach", code=1).stderr

    tree = process_tree(init_pid(directory))
    assert len(tree) > 3
    covey("down", "--dir", directory)
    assert not survivors(tree)
    assert not (directory / "covey.pid").exists()
    assert "start one with `covey up`" in covey("status", "--dir", directory, code=1).stderr

    covey("up", "--dir", directory, "--wait")
    tree = process_tree(init_pid(directory))
    os.kill(init_pid(directory), signal.SIGKILL)
    covey("up", "--dir", directory, "--wait")
    assert not survivors(tree)

    check = (
        "wc -l < /data/starts; python3 -c 'import socket; socket.create_connection((\"localhost\", 8080))'"
    )
    assert covey("exec", "--dir", directory, "keeper-0", "--", "sh", "-c", check).stdout == "3\n"
    nodes = json.loads(covey("status", "--dir", directory, "-o", "json").stdout)["nodes"]
    assert [node["zone"] for node in nodes] == ["zone-a", "zone-b", "zone-a", "zone-b"]
    assert (directory / "kubeconfig").read_text() == kubeconfig
    covey("down", "--dir", directory, "--purge")
    assert not directory.exists()
    assert host_state(directory) == before


def restore_sigint():
    """A shell starts a background job with SIGINT ignored, and the job's children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_foreground_shows_logs_and_takes_the_cluster_with_it(tmp_path, directory, number):
    talker = pod("talker", ["sh", "-c", r"printf '[bold]hi\033]0;title\007\n'; exec sleep 600"])
    command = [COVEY, "up", "--dir", directory, "--offline", "-f", write(tmp_path / "app.yaml", talker)]
    with (
        (tmp_path / "out").open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=out, preexec_fn=restore_sigint) as up,
    ):
        try:
            until(lambda: all(text in (tmp_path / "out").read_text() for text in ("talker | ", "● talker")))
            tree = process_tree(init_pid(directory))
        finally:
            up.send_signal(number)
    until(lambda: not survivors(tree))
    assert up.returncode == (0 if number == signal.SIGINT else -number)
    output = (tmp_path / "out").read_text()
    assert r"talker | [bold]hi\x1b]0;title\x07" in output
    assert "\x1b" not in output
    assert "Traceback" not in output


def test_run_puts_a_command_in_the_network_and_cleans_up(tmp_path):
    web = stateful_set("web", 1, SERVE, readinessProbe=probe(tcpSocket={"port": 8080}))
    app = write(tmp_path / "app.yaml", web, service("web", clusterIP="None"), service("front", "web"))
    curl, kubectl = program("curl"), program("kubectl")
    script = f"""{curl} -sS --noproxy '*' front:8080/hostname web-0.web:8080/hostname
        {kubectl} --cache-dir cache get pods -o name; echo $COVEY_DIR > where; sleep 600 & exit 7"""
    done = covey(
        "run", "--offline", "--fast-probes", "-f", app, "--", "sh", "-c", script, code=7, cwd=tmp_path
    )
    assert done.stdout.split() == ["web-0", "web-0", "pod/web-0"]
    assert not Path((tmp_path / "where").read_text().strip()).exists()
    assert not (tmp_path / ".covey").exists()


def test_a_killed_run_cleans_up_too(tmp_path):
    command = [
        COVEY,
        "run",
        "--offline",
        "--dir",
        tmp_path / "gone",
        "--",
        "sh",
        "-c",
        "echo in; exec sleep 600",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        try:
            assert running.stdout.readline() == b"in\n"
            tree = process_tree(running.pid) | process_tree(init_pid(tmp_path / "gone"))
        finally:
            running.kill()
    until(lambda: not survivors(tree) and not (tmp_path / "gone").exists())


def test_run_says_why_on_a_timeout_and_never_runs_the_command(tmp_path):
    app = write(tmp_path / "app.yaml", pod("lost", spec={"nodeSelector": {"disk": "ssd"}}))
    done = covey("run", "--simulate", "--timeout", "1s", "-f", app, "--", "echo", "ran", code=1)
    assert done.stdout == ""
    assert "not ready after 1 s" in done.stderr
    assert "label a node to match" in done.stderr


def test_a_refused_manifest_leaves_no_cluster_running(tmp_path, directory):
    app = write(tmp_path / "app.yaml", config_map("fine"), stateful_set("web", -1))
    done = covey("up", "--dir", directory, "--simulate", "--detach", "-f", app, code=1)
    assert f"{app}, document 2: " in done.stderr
    assert "spec.replicas: Invalid value: -1" in done.stderr
    assert "no cluster is running" in covey("status", "--dir", directory, code=1).stderr
    assert "would destroy" in covey("run", "--dir", directory, "--", "true", code=1).stderr


def test_a_directory_with_other_files_is_neither_used_nor_purged(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    assert "holds other files" in covey("up", "--dir", tmp_path, "--simulate", "-d", code=1).stderr
    covey("down", "--dir", tmp_path, "--purge")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_bad_image_target_is_refused_before_anything_is_made(directory):
    done = covey("up", "--dir", directory, "--simulate", "-d", "--image", "etcd*=Host", code=1)
    assert "the image rule for 'etcd*' needs an image or `host`: 'Host' is not an image name" in done.stderr
    with pytest.raises(Cluster.Error, match="not an image name"):
        Cluster(directory, simulate=True, images={"*": ""}).__enter__()
    assert not directory.exists()


@pytest.mark.parametrize("name", ["loop", "~no-such-user/cluster"])
def test_a_directory_that_leads_nowhere_holds_no_cluster(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    assert "no cluster is running" in covey("status", "--dir", name, code=1, cwd=tmp_path).stderr


def test_a_missing_program_is_named_with_its_fix(directory):
    bare = {**os.environ, "PATH": str(directory)}
    done = covey("up", "--dir", directory, "--offline", "--detach", code=1, env=bare)
    assert "crun" in done.stderr
    assert "install crun" in done.stderr
    assert "MISSING crun: not found" in covey("doctor", code=1, env=bare).stdout


@pytest.mark.parametrize("arguments", [["up", "--offline", "--detach"], ["doctor"]])
def test_forbidden_namespaces_are_named_with_their_fix(tmp_path, arguments):
    forbid = (
        'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'  # inside a namespace of the test's own
    )
    command = [program("unshare"), "--map-root-user", "sh", "-c", forbid, "sh", COVEY, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    assert done.returncode == 1
    assert "sudo sysctl -w" in done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr


def test_the_demo():
    path = {**os.environ, "PATH": f"{Path(COVEY).parent}:{os.environ['PATH']}"}
    flags = ("--offline", "--fast-probes", "-f", "demo.yaml")
    shown = covey("run", *flags, "--", "python3", "show.py", cwd=ROOT / "examples/demo", env=path).stdout
    assert "78,498 primes below 1,000,000" in shown
    assert "664,579 primes below 10,000,000" in shown
    assert "ledger-0: refused, no majority\n  ledger-1: kept by ledger-1, ledger-2" in shown


@pytest.mark.parametrize("flags", [[], ["--simulate"]])
def test_a_cluster_starts_for_a_program_that_ignores_sigchld(tmp_path, flags):
    ignore = partial(signal.signal, signal.SIGCHLD, signal.SIG_IGN)
    try:
        started = covey("up", "-d", "--offline", *flags, "--dir", tmp_path / "c", preexec_fn=ignore)
        assert "The cluster is up" in started.stderr
    finally:
        covey("down", "--purge", "--dir", tmp_path / "c")
