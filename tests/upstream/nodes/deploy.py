"""Runs the operator and the proxy as pods."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.command import COVEY
from tests.support.programs import ROOT, program


def deploy(kubeconfig, overlay):
    """deploy/ as it is, except that this checkout and the machine's Python stand in for the image."""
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
        argv = [program("kubectl"), f"--kubeconfig={kubeconfig}", *args]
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


async def check_logs(site):
    logs = await site.served.kubectl(
        "logs", "-n", "covey-system", "-l", "app.kubernetes.io/name", "--tail=-1", "--ignore-errors"
    )
    print(logs.stdout)
    assert "forbidden: User" not in logs.stdout
    assert " ERROR " not in logs.stdout
