"""Installs the operator and the proxy as a user does: the Containerfile's image, from deploy/."""

import json
import os
import shutil
import subprocess
from functools import partial

import pytest

from tests.support.programs import ROOT, program
from tests.upstream.helm import Helm

#: Opened as tests are collected, before any of them moves to a network that leads nowhere.
_HOME_NETWORK = os.open("/proc/self/ns/net", os.O_RDONLY)


def install_chart(kubeconfig, home):
    _import_image(kubeconfig.parent, ["node"])
    image = "--set=image.repository=localhost/covey,image.tag=test"
    where = (f"--kubeconfig={kubeconfig}", "--namespace=covey-system")
    Helm(4, home)("install", "covey", ROOT / "deploy", "--create-namespace", image, *where)
    _wait_for_pods(kubeconfig, home)


def install_kustomization(kubeconfig, home, nodes):
    _import_image(kubeconfig.parent, nodes)
    shutil.copytree(ROOT / "deploy", home / "deploy")
    images = [{"name": "covey", "newName": "localhost/covey", "newTag": "test"}]
    (home / "kustomization.yaml").write_text(json.dumps({"resources": ["deploy"], "images": images}))
    assert _kubectl(kubeconfig, home, "apply", "--warnings-as-errors", "-k", home) == 0
    _wait_for_pods(kubeconfig, home)


async def check_logs(site):
    logs = await site.served.kubectl(
        "logs", "-n", "covey-system", "-l", "app.kubernetes.io/name", "--tail=-1", "--ignore-errors"
    )
    print(logs.stdout)
    assert "forbidden: User" not in logs.stdout
    assert " ERROR " not in logs.stdout


def _kubectl(kubeconfig, home, *args):
    argv = [program("kubectl"), f"--kubeconfig={kubeconfig}", *args]
    return subprocess.run(argv, env={**os.environ, "HOME": str(home)}).returncode


def _wait_for_pods(kubeconfig, home):
    kubectl = partial(_kubectl, kubeconfig, home, "--namespace=covey-system")
    if kubectl("rollout", "status", "deployments,daemonsets", "--timeout=120s"):
        kubectl("describe", "pods")
        pytest.fail("the operator and the proxy did not start")


def _build_image():
    """scripts/setup has built it already, unless the source has changed since."""
    for name in ("buildah", "mmdebstrap"):
        program(name)
    argv = [program("nsenter"), f"--net=/proc/{os.getpid()}/fd/{_HOME_NETWORK}", ROOT / "scripts/build-image"]
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout.removesuffix("\n")


def _import_image(directory, nodes):
    """A node's containerd listens in the node's own mount namespace."""
    archive = _build_image()
    pids = dict(line.split()[:2] for line in (directory / "pids").read_text().splitlines())
    for node in nodes:
        on_node = (program("nsenter"), f"--target={pids[node]}", "--mount")
        subprocess.run([*on_node, program("ctr"), "-n", "k8s.io", "images", "import", archive], check=True)
