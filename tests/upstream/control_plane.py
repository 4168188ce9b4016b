"""Starts a kube-apiserver with no kubelet, and makes kubeconfigs for the operator's service accounts."""

import json
import subprocess
from contextlib import contextmanager, suppress

from covey.api.errors import NotFound
from covey.api.objects import dig, key_of, name_of
from covey.api.resources import (
    CONTROLLER_REVISIONS,
    DISAGGREGATED_SETS,
    EVENTS,
    LEADER_WORKER_SETS,
    NODES,
    PODS,
    PVCS,
    ROLE_SCALERS,
    SERVICES,
    STATEFUL_SETS,
)
from covey.api.selectors import Scope
from tests.support.kubernetes import kubernetes
from tests.support.programs import ROOT, program
from tests.support.set_manifests import statefulset
from tests.support.waiting import eventually


@contextmanager
def with_statefulsets(directory):
    """Yields the admin's kubeconfig. Kubernetes' StatefulSet controller runs, and deploy/'s roles exist."""
    with kubernetes(directory, "--controllers=statefulset") as kubeconfig:
        _kubectl(kubeconfig, "apply", "-f", ROOT / "deploy/rbac.yaml")
        yield kubeconfig


def kubeconfig_of(account, admin):
    """For a service account in covey-system."""
    config = json.loads(_kubectl(admin, "config", "view", "--raw", "-o=json"))
    token = _kubectl(admin, "-n=covey-system", "create", "token", account).strip()
    config["users"][0]["user"] = {"token": token}
    path = admin.with_name(account)
    path.write_text(json.dumps(config))
    return path


def _kubectl(kubeconfig, *args):
    argv = [program("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent}/cache", *args]
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout


async def sweep(client):
    """Delete what a test has made."""

    async def nothing_is_left():
        left, served = [], await client.resources()
        for resource in (
            *(kind for kind in (DISAGGREGATED_SETS, ROLE_SCALERS) if kind in served),
            STATEFUL_SETS,
            LEADER_WORKER_SETS,
            PODS,
            PVCS,
            SERVICES,
            CONTROLLER_REVISIONS,
            EVENTS,
            NODES,
        ):
            for obj in (await client.list(resource, Scope("default" if resource.namespaced else ""))).items:
                if name_of(obj) != "kubernetes":
                    with suppress(NotFound):  # the garbage collector was quicker
                        left.append(await client.delete(resource, key_of(obj), grace=0))
        return not left

    await _delete_statefulsets(client)
    await eventually(nothing_is_left)


async def _delete_statefulsets(client):
    """Their controller replaces pods until it hears of this, which it has once it answers a later set."""
    for obj in (await client.list(STATEFUL_SETS)).items:
        with suppress(NotFound):
            await client.delete(STATEFUL_SETS, key_of(obj))
    marker = key_of(await client.create(STATEFUL_SETS, statefulset("marker", replicas=0)))

    async def is_answered():
        return dig(await client.get(STATEFUL_SETS, marker), "status", "observedGeneration")

    await eventually(is_answered, timeout=90)
