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
    try:
        started = subprocess.run([SCRIPT, "up", directory, *options], capture_output=True, text=True)
        assert started.returncode == 0, started.stderr
        yield directory / "kubeconfig"
    finally:
        subprocess.run([SCRIPT, "down", directory], check=True)


@pytest.fixture(scope="session")
def kube_apiserver(tmp_path_factory):
    """The kubeconfig of a kube-apiserver with no controllers, so nothing is scheduled or collected."""
    with kubernetes(tmp_path_factory.mktemp("kube-apiserver")) as kubeconfig:
        yield kubeconfig
