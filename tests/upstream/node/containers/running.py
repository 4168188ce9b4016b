"""Runs pods on either kind of cluster, and records what became of each."""

import asyncio
import json
import re
import subprocess
from contextlib import suppress

from covey.api.errors import ApiError
from covey.api.objects import annotations_of, name_of
from covey.api.pods import is_finished
from covey.api.resources import CONFIG_MAPS, EVENTS, PODS, PVCS, SECRETS
from covey.api.selectors import Scope
from covey.client.pod_streams import LogOptions
from tests.support.programs import program
from tests.upstream.node.containers.generated import CLAIM_SPEC, HOST
from tests.upstream.node.containers.scenarios import STUCK

#: More at once would take a machine with two cores past a load of 8.
_AT_ONCE = 5
_TIMEOUT_SECONDS = 120
#: A busy kubelet reports these, and then goes on.
_TRANSIENT = re.compile(r"failed to sync \w+ cache|not registered|PVC is not bound|failed to fetch")


def load_into_containerd(kubeconfig, archive):
    """containerd's socket is in the node's own /run."""
    pids = dict(line.split()[:2] for line in (kubeconfig.parent / "pids").read_text().splitlines())
    address = f"/proc/{pids['node']}/root/run/containerd/containerd.sock"
    command = [program("ctr"), f"--address={address}", "-n=k8s.io", "images", "import", "--no-unpack", "-"]
    subprocess.run(command, input=archive, check=True)


async def provide_volumes(site, pods, directory):
    """The node has no provisioner. These are as open as those that kind's and k3s's makes."""
    any_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    volumes = []
    for number in range(sum(len(_claims(pod, "persistentVolumeClaim", "ephemeral")) for pod in pods)):
        (path := directory / f"volume-{number}").mkdir()
        path.chmod(0o777)
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "local": {"path": str(path)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [any_node]}},
            "storageClassName": "",
        }
        metadata = {"name": f"{site.namespace}-{number}"}
        volumes.append({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})
    await site.apply(*volumes)


async def run_pods(site, pods, directory):
    """Returns each pod's status, warning events and output, by its name."""
    metadata = {"name": "data", "namespace": site.namespace}
    await site.client.create(CONFIG_MAPS, {"metadata": metadata, "data": {"a": "1", "b": "2"}})
    await site.client.create(SECRETS, {"metadata": metadata, "stringData": {"a": "3", "b": "4"}})
    slots = asyncio.Semaphore(_AT_ONCE)

    async def run(pod):
        async with slots:
            await _run_pod(site, pod, directory / name_of(pod))

    await asyncio.gather(*map(run, pods))
    return {name_of(pod): await _record(site, name_of(pod)) for pod in pods}


def _claims(pod, *kinds):
    return [volume for volume in pod["spec"].get("volumes", ()) if volume.keys() & kinds]


async def _run_pod(site, pod, directory):
    name = name_of(pod)
    directory.mkdir()
    pod = json.loads(json.dumps(pod).replace(HOST, str(directory)))
    pod["metadata"]["namespace"] = site.namespace
    if _claims(pod, "persistentVolumeClaim"):
        await site.client.create(PVCS, {"metadata": pod["metadata"], "spec": CLAIM_SPEC})
    await site.client.create(PODS, pod)

    with suppress(TimeoutError):  # the comparison shows where it stopped
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while not await _has_settled(site, name):
                await asyncio.sleep(0.3)


async def _record(site, name):
    output = b""
    with suppress(ApiError):  # it never ran
        async for chunk in await site.client.logs(site.key(name), "main", LogOptions()):
            output += chunk
    return {
        "namespace": site.namespace,
        "status": site.pods()[name]["status"],
        "warnings": await _warnings(site, name),
        "output": output.decode(errors="replace"),
    }


async def _has_settled(site, name):
    """Whether the pod has finished, or both its status and its events show that it never will."""
    pod = site.pods().get(name)
    if pod is None or is_finished(pod):
        return pod is not None
    [status] = pod["status"].get("containerStatuses", [{"state": {}}])
    waiting = status["state"].get("waiting", {})
    if waiting.get("reason", "").startswith("CreateContainer") and not _TRANSIENT.search(waiting["message"]):
        awaited = "Failed"
    else:
        awaited = annotations_of(pod).get(STUCK)
        if not awaited or not ("running" in status["state"] if awaited == "Unhealthy" else waiting):
            return False
    return any(event["reason"] == awaited for event in await _warnings(site, name))


async def _warnings(site, name):
    events = (
        await site.client.list(EVENTS, Scope.parse(site.namespace, fields=f"involvedObject.name={name}"))
    ).items
    return [
        {"reason": event["reason"], "message": event["message"]}
        for event in events
        if (event["type"], event["involvedObject"]["kind"]) == ("Warning", "Pod")
        and event["reason"] != "FailedScheduling"
        and not _TRANSIENT.search(event["message"])
    ]
