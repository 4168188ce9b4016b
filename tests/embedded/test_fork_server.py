"""A forked cluster is what a newly started one would be, and the server lives only for its owner."""

import json
import os
import resource
import secrets
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from covey import Cluster
from covey.api.errors import CoveyError
from tests.support.manifests import pod
from tests.support.waiting import until


@pytest.fixture
def marked(monkeypatch):
    """Lists the processes of this test's own server. A change to a PYTHON variable starts a new one."""
    monkeypatch.setenv("PYTHON_TEST_MARK", mark := secrets.token_hex(8))

    def processes():
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if b"--fork-server" in (entry / "cmdline").read_bytes():
                    found += [int(entry.name)] if mark.encode() in (entry / "environ").read_bytes() else []
        return found

    return processes


def start_and_stop():
    with Cluster(simulate=True, offline=True, nodes=1) as cluster:
        assert len(cluster.list("nodes")) == 1


def test_one_server_forks_every_cluster_and_keeps_nothing_of_theirs(marked):
    start_and_stop()
    (server,) = marked()
    start_and_stop()
    assert marked() == [server]
    process = Path(f"/proc/{server}")
    assert len(os.listdir(process / "task")) == 1
    assert os.readlink(process / "cwd") == "/"
    assert int((process / "stat").read_text().split()[3]) != os.getpid()  # or `os.wait()` would hang on it
    held = sorted(os.readlink(each).partition(":")[0] for each in (process / "fd").iterdir())
    assert [name for name in held if name not in (os.devnull, os.getenv("LOOP_GUARD_REPORT"))] == ["socket"]


def test_a_cluster_gets_the_environment_and_folder_of_its_own_start(marked, monkeypatch, tmp_path):
    start_and_stop()
    (server,) = marked()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/greet").write_text("#!/bin/sh\necho hello from $PWD\n")
    (tmp_path / "bin/greet").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("LARGE", "x" * 100_000)
    monkeypatch.setenv("NOT_UTF8", os.fsdecode(b"\xff"))
    monkeypatch.chdir(tmp_path)
    with Cluster(offline=True, nodes=1) as cluster:
        cluster.apply(pod("idle"))
        cluster.wait("idle", condition="Ready")
        assert cluster.exec("idle", "greet").stdout == f"hello from {tmp_path}\n"
    assert marked() == [server]


def test_clusters_that_start_at_once_share_no_credential_or_random_number():
    def random_values(_):
        with Cluster(offline=True, nodes=1) as cluster:
            credentials = json.loads((cluster.dir / "credentials.json").read_text())
            address = json.loads((cluster.dir / "settings.json").read_text())["address"]
            uid = cluster.get("namespace/default")["metadata"]["uid"]
            return [*(value for value in credentials.values() if isinstance(value, str)), address, uid]

    with ThreadPoolExecutor() as pool:
        values = [value for each in pool.map(random_values, range(3)) for value in each]
    assert len(set(values)) == len(values) > 9


def test_a_server_that_was_killed_is_replaced_and_its_cluster_runs_on(marked):
    start_and_stop()
    (server,) = marked()
    with Cluster(simulate=True, nodes=2) as running:
        os.kill(server, signal.SIGKILL)
        until(lambda: server not in marked())
        start_and_stop()
        assert len(running.list("nodes")) == 2


def test_a_cluster_inherits_limits_that_were_set_after_the_first(marked):
    start_and_stop()
    (server,) = marked()
    before = resource.getrlimit(resource.RLIMIT_MSGQUEUE)
    resource.setrlimit(resource.RLIMIT_MSGQUEUE, (1234, before[1]))
    try:
        with Cluster(simulate=True) as cluster:
            pid = int((cluster.dir / "covey.pid").read_text())
            assert resource.prlimit(pid, resource.RLIMIT_MSGQUEUE)[0] == 1234
    finally:
        resource.setrlimit(resource.RLIMIT_MSGQUEUE, before)
    until(lambda: server not in marked())


def test_a_default_timeout_for_sockets_does_not_reach_the_server(marked):
    socket.setdefaulttimeout(30)
    try:
        start_and_stop()
        (server,) = marked()
        start_and_stop()
    finally:
        socket.setdefaulttimeout(None)
    assert marked() == [server]


@pytest.mark.parametrize(
    "change",
    [
        "os.chmod('.', 0)",  # as under `sudo -u` in root's home
        "ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)",  # not dumpable, as after setuid()
    ],
)
def test_a_process_that_no_fork_could_imitate_still_gets_a_cluster(change, tmp_path):
    program = f"""
import covey, ctypes, os
{change}
with covey.Cluster(simulate=True, nodes=2) as cluster:
    print(len(cluster.list("nodes")))
"""
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    try:
        assert subprocess.check_output([*drop, sys.executable, "-P", "-c", program], cwd=tmp_path) == b"2\n"
    finally:
        tmp_path.chmod(0o700)


def test_a_failed_import_is_in_the_clusters_log(monkeypatch, tmp_path):
    (tmp_path / "uvloop.py").write_text("raise ImportError('a broken install')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with (
        pytest.raises(CoveyError, match="failed, as it started"),
        Cluster(tmp_path / "cluster", simulate=True),
    ):
        pass
    assert "a broken install" in (tmp_path / "cluster/covey.log").read_text()


def test_the_server_and_its_clusters_end_with_their_owner(marked):
    program = "import covey\nwith covey.Cluster(offline=True, nodes=1): print(flush=True), input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1) as owner:
        owner.stdout.readline()
        assert len(marked()) == 3  # the server, PID 1 and the supervisor
        owner.kill()
    until(lambda: not marked())
