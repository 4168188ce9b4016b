"""Upstream Kubernetes, for the tests in tests/upstream."""

import subprocess
from contextlib import contextmanager

import pytest

from tests.support.programs import ROOT, program

SCRIPT = ROOT / "scripts/kubernetes"


@contextmanager
def kubernetes(directory, *options):
    """Run `scripts/kubernetes up DIRECTORY OPTIONS` on loopback, and yield the admin's kubeconfig."""
    for name in ("etcd", "kube-apiserver"):
        program(name)
    with on_leaving(SCRIPT, "down", directory):
        started = subprocess.run([SCRIPT, "up", directory, *options], capture_output=True, text=True)
        assert started.returncode == 0, started.stderr
        yield directory / "kubeconfig"


@contextmanager
def on_leaving(*command):
    """Run `command` after the block, even if this process is killed inside it."""
    waiting = ["sh", "-c", 'read -r _; exec "$@"', "sh", *command]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, start_new_session=True) as process:
        yield
    assert process.returncode == 0


@pytest.fixture(scope="session")
def kube_apiserver(tmp_path_factory):
    """The kubeconfig of a kube-apiserver with no controllers, so nothing is scheduled or collected."""
    with kubernetes(tmp_path_factory.mktemp("kube-apiserver")) as kubeconfig:
        yield kubeconfig
