"""Installs the operator and the proxy as a user does: the Containerfile's image, with the chart."""

import os
import subprocess

import pytest

from tests.support.programs import ROOT, program
from tests.upstream.helm import Helm

#: Opened as tests are collected, before any of them moves to a network that leads nowhere.
_HOME_NETWORK = os.open("/proc/self/ns/net", os.O_RDONLY)


def install_chart(kubeconfig, home):
    _import_image(kubeconfig.parent, _build_image())
    helm = Helm(4, home)
    where = (f"--kubeconfig={kubeconfig}", "--namespace=covey-system")
    image = "--set=image.repository=localhost/covey,image.tag=test"
    helm("install", "covey", ROOT / "deploy", "--create-namespace", image, *where)
    kubectl = (program("kubectl"), *where)
    rollout = (*kubectl, "rollout", "status", "deployments,daemonsets", "--timeout=120s")
    if subprocess.run(rollout, env=helm.env).returncode:
        subprocess.run([*kubectl, "describe", "pods"], env=helm.env)
        pytest.fail("the chart's pods did not start")


def _build_image():
    """scripts/setup has built it already, unless the source has changed since."""
    for name in ("buildah", "mmdebstrap"):
        program(name)
    argv = [program("nsenter"), f"--net=/proc/{os.getpid()}/fd/{_HOME_NETWORK}", ROOT / "scripts/build-image"]
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout.removesuffix("\n")


def _import_image(directory, archive):
    """The node's containerd listens in the node's own mount namespace."""
    pids = dict(line.split()[:2] for line in (directory / "pids").read_text().splitlines())
    on_node = (program("nsenter"), f"--target={pids['node']}", "--mount")
    subprocess.run([*on_node, program("ctr"), "-n", "k8s.io", "images", "import", archive], check=True)
