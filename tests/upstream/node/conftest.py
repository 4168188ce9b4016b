"""One Kubernetes with a real node, which runs deploy/. Its tests run in the node's network namespace."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from covey import Cluster
from tests.support.command import COVEY, covey
from tests.support.kubernetes import kubernetes
from tests.support.programs import ROOT, program
from tests.upstream.node.host_requirements import empty_network, require_a_host_for_a_kubelet
from tests.upstream.node.pod_namespace import open_pod_namespace


@pytest.fixture(scope="package")
def node_kubeconfig(tmp_path_factory):
    require_a_host_for_a_kubelet()
    with empty_network(), kubernetes(tmp_path_factory.mktemp("node"), "--node") as kubeconfig:
        yield kubeconfig


@pytest.fixture(scope="package")
def deployed(node_kubeconfig, tmp_path_factory):
    """deploy/ as it is, except that this checkout and the machine's Python stand in for the image."""
    overlay = tmp_path_factory.mktemp("overlay")
    shutil.copytree(ROOT / "deploy", overlay / "deploy")
    kustomization = {
        "resources": ["deploy"],
        "images": [{"name": "covey", "newName": "busybox", "newTag": "latest"}],
        "patches": [
            {"patch": json.dumps(_from_this_machine(kind, container))}
            for kind, container in (("Deployment", "operator"), ("DaemonSet", "proxy"))
        ],
    }
    (overlay / "kustomization.yaml").write_text(json.dumps(kustomization))

    def kubectl(*args):
        argv = [program("kubectl"), f"--kubeconfig={node_kubeconfig}", *args]
        return subprocess.run(argv, env={**os.environ, "HOME": str(overlay)}, text=True).returncode

    assert kubectl("apply", "--warnings-as-errors", "-k", overlay) == 0
    if kubectl("-n=covey-system", "rollout", "status", "deployments,daemonsets", "--timeout=120s"):
        kubectl("-n=covey-system", "describe", "pods")
        pytest.fail("deploy/ did not start")


def _from_this_machine(kind, container):
    wanted = ("/usr", "/lib", "/lib64", "/etc/protocols", sys.base_prefix, sys.prefix, str(ROOT / "src"))
    paths = {f"host-{n}": path for n, path in enumerate(dict.fromkeys(filter(os.path.exists, wanted)))}
    changes = {
        "name": container,
        "command": [COVEY],
        "env": [{"name": "PATH", "value": "/usr/sbin:/usr/bin"}],
        "volumeMounts": [{"name": name, "mountPath": path, "readOnly": True} for name, path in paths.items()],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()]
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": f"covey-{container}", "namespace": "covey-system"},
        "spec": {"template": {"spec": {"containers": [changes], "volumes": volumes}}},
    }


@pytest.fixture(scope="package")
def embedded_kubeconfig(node_kubeconfig):
    """An embedded cluster, with the node's own image."""
    covey("image", "load", node_kubeconfig.parent / "node/images.tar")
    with Cluster(offline=True) as cluster:
        yield cluster.kubeconfig


@pytest.fixture
async def real(node_kubeconfig, deployed):
    async with open_pod_namespace(node_kubeconfig) as site:
        yield site
        logs = await site.served.kubectl(
            "logs", "-n", "covey-system", "-l", "app.kubernetes.io/name", "--tail=-1", "--ignore-errors"
        )
    print(logs.stdout)
    assert "forbidden: User" not in logs.stdout
    assert " ERROR " not in logs.stdout


@pytest.fixture
async def embedded(embedded_kubeconfig):
    async with open_pod_namespace(embedded_kubeconfig) as site:
        yield site
