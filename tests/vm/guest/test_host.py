"""What an ordinary user finds on Debian as it comes, and on hosts that are set up as Ubuntu is."""

import os
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from covey import Cluster
from tests.e2e.limits.pods import MI, limits
from tests.e2e.pods.namespace import PodNamespace, claim, mounts, pod, sh
from tests.support import images
from tests.support.command import COVEY, covey
from tests.support.waiting import until

BWRAP_PROFILE = "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict"


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def scopes():
    return run("systemctl", "--user", "list-units", "--all", "--plain", "--no-legend", "covey-*").splitlines()


@contextmanager
def as_root(change, undo):
    run("sudo", "sh", "-ec", change)
    try:
        yield
    finally:
        run("sudo", "sh", "-ec", undo)


@pytest.fixture(scope="module", autouse=True)
def image(tmp_path_factory):
    """Its /lib holds a libc and a libselinux that no program of the host could load."""
    junk = images.tar(*(images.file(f"lib/{name}", "junk") for name in ("libc.so.6", "libselinux.so.1")))
    built = images.build(images.busybox_layer(), junk, Env=["PATH=/bin", "LD_LIBRARY_PATH=/lib"], User="app")
    archive = tmp_path_factory.mktemp("image") / "image.tar"
    archive.write_bytes(images.oci_archive(built, "app:1"))
    covey("image", "load", archive)


def check_that_a_non_root_image_runs():
    with Cluster(offline=True) as cluster:
        ns = PodNamespace(cluster)
        main = sh(image="app:1", resources=limits(memory="64Mi"))
        ns.start(pod(main, sh(name="host", securityContext={"runAsUser": 999})))
        found = ns.sh("echo $(id -u) $LD_LIBRARY_PATH $(cat /sys/fs/cgroup/memory.max)", container="main")
        assert found == f"1000 /lib {64 * MI}"
        assert ns.sh("id -u", container="host") == "999"
        assert len(scopes()) == 1
    assert {line.split()[0] for line in covey("doctor").stdout.splitlines()} == {"ok"}


def test_the_machine_is_as_it_comes():
    assert os.getuid() == 1000
    assert "/session-" in Path("/proc/self/cgroup").read_text()
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 1024
    assert Path("/proc/sys/net/ipv4/neigh/default/gc_thresh3").read_text() == "1024\n"
    assert Path("/proc/sys/fs/inotify/max_user_instances").read_text() == "128\n"
    assert os.listdir("/sys/class/net") == ["lo"]


def test_doctor_finds_everything_and_leaves_no_scope():
    lines = covey("doctor").stdout.splitlines()
    assert {line.split()[0] for line in lines} == {"ok"}, lines
    assert {"ok      limits, by cgroup v2", "ok      subordinate ids"} <= set(lines)
    until(lambda: not scopes())


def test_root_gets_a_scope_of_the_systems_systemd():
    assert "ok      limits, by cgroup v2" in run("sudo", "PYTHONDONTWRITEBYTECODE=1", COVEY, "doctor")


def test_a_cluster_may_have_as_many_processes_as_the_session():
    with Cluster(offline=True):
        (scope,) = (line.split()[0] for line in scopes())
        assert run("systemctl", "--user", "show", "--value", "--property=TasksMax", scope) == "infinity\n"


def test_forked_clusters_each_get_a_scope_without_starting_python_again():
    with Cluster(offline=True) as one, Cluster(offline=True) as other:
        for cluster in (one, other):
            process = Path("/proc", (cluster.dir / "covey.pid").read_text().strip())
            assert "--fork-server" in (process / "cmdline").read_text()
            assert (process / "cgroup").read_text().endswith(".scope/supervisor\n")
        assert len(scopes()) == 2
    until(lambda: not scopes())


def test_files_of_subordinate_ids_are_made_and_purged(tmp_path):
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    main = sh(image="app:1", securityContext={"runAsUser": 0}, volumeMounts=mounts(data="/data"))
    with Cluster(tmp_path / "cluster", offline=True) as cluster:
        ns = PodNamespace(cluster)
        ns.start(claim("data"), pod(main, volumes=[volume]))
        ns.sh("mkdir -m 700 /data/own && chown app /data/own && su app -c 'touch /data/own/file'")
    assert [path.stat().st_uid for path in tmp_path.glob("cluster/**/own")] == [100_999]
    covey("down", "--purge", "--dir", tmp_path / "cluster")
    assert not (tmp_path / "cluster").exists()
    until(lambda: not scopes())


def test_a_host_whose_coreutils_are_rusts():
    swap = "cd /usr/lib/cargo/bin/coreutils; for name in *; do ln -sfb $PWD/$name /usr/bin/$name; done"
    restore = 'cd /usr/bin; for old in *~; do busybox mv "$old" "${old%"~"}"; done'
    with as_root(swap, restore):
        assert "GNU" not in run("env", "--version")
        check_that_a_non_root_image_runs()


def test_a_host_whose_apparmor_restricts_bubblewrap():
    with as_root(f"apparmor_parser --add {BWRAP_PROFILE}", f"apparmor_parser --remove {BWRAP_PROFILE}"):
        label = run("bwrap", "--dev-bind", "/", "/", "cat", "/proc/self/attr/current")
        assert "unpriv_bwrap (enforce)" in label
        check_that_a_non_root_image_runs()


def test_a_user_with_no_systemd_of_their_own_is_told_how_to_get_one():
    with as_root("systemctl stop user@1000", "systemctl start user@1000"):
        assert "loginctl enable-linger" in covey("doctor").stdout
        with Cluster(offline=True) as cluster:
            ns = PodNamespace(cluster)
            ns.start(pod(sh(resources=limits(memory="64Mi"))))
            assert ns.sh("cat /sys/fs/cgroup/memory.max") == str(64 * MI)
