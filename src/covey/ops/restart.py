"""Replaces a workload's pods, by deleting them all at once. Their controllers make new ones."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from covey.api.cluster_state import OWNED, ClusterState
from covey.api.errors import Conflict, CoveyError, NotFound
from covey.api.objects import Obj, controller_of, dig, is_terminating, key_of, name_of, uid_of
from covey.api.pods import is_finished
from covey.api.resources import JOBS, PODS
from covey.client.interface import Client
from covey.ops.cluster_reader import read_cluster
from covey.ops.lookup import find_object
from covey.ops.names import display_name, reference_to
from covey.ops.readiness import WORKLOADS

_DEFAULT_BACKOFF_LIMIT = 6


def unfinished_pods(workload: Obj, state: ClusterState) -> list[Obj]:
    """Finished pods are left out, since a Job keeps them as the record of its runs."""
    pods = [workload] if workload["kind"] == "Pod" else state.pods_of(workload)
    return [pod for pod in pods if not is_finished(pod)]


def live_pods(workload: Obj, state: ClusterState) -> list[Obj]:
    """The pods that a restart replaces."""
    return [pod for pod in unfinished_pods(workload, state) if not is_terminating(pod)]


def refusal(workload: Obj, state: ClusterState) -> str:
    """Why deleting the workload's pods would lose them for good, or nothing."""
    doomed = set(map(uid_of, live_pods(workload, state)))
    if workload["kind"] == "Pod" and controller_of(workload) is None:
        return "it has no controller to replace it; delete it and apply it again"
    if workload["kind"] in ("Job", "CronJob") and not doomed:
        return "it has no running pod"
    for job in state.all(JOBS):
        lost = sum(uid_of(pod) in doomed for pod in state.children(job))
        limit = dig(job, "spec", "backoffLimit", default=_DEFAULT_BACKOFF_LIMIT)
        if lost and dig(job, "status", "failed", default=0) + lost > limit:
            return f"a deleted pod counts as a failure, and {reference_to(job)} would pass its backoffLimit"
    return ""


async def restart(client: Client, references: Sequence[str], namespace: str) -> list[str]:
    """Restart all of these workloads, or none if one is refused. Returns a line for each."""
    found = [await find_object(client, reference, namespace) for reference in references]
    state = await read_cluster(client, OWNED, namespace)
    for resource, obj in found:
        if resource not in WORKLOADS:
            raise CoveyError(f"{resource.singular}/{name_of(obj)} has no pods of its own")
        if reason := refusal(obj, state):
            raise CoveyError(f"cannot restart {reference_to(obj)}: {reason}")
    return await delete_pods(client, [obj for _, obj in found], state)


async def delete_pods(client: Client, workloads: Sequence[Obj], state: ClusterState) -> list[str]:
    async def delete(pod: Obj) -> None:
        with suppress(NotFound, Conflict):  # its group's restart has replaced it already
            await client.delete(PODS, key_of(pod), if_uid=uid_of(pod))

    pods = {uid_of(pod): pod for obj in workloads for pod in live_pods(obj, state)}
    await asyncio.gather(*map(delete, pods.values()))
    return [f"{display_name(obj)} {_outcome(obj, state)}" for obj in workloads]


def _outcome(workload: Obj, state: ClusterState) -> str:
    if live_pods(workload, state):
        return "restarted"
    return "has only pods that are stopping" if unfinished_pods(workload, state) else "has no pod to restart"
