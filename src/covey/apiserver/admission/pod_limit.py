"""Limits the number of pods in the cluster, as a ResourceQuota on `count/pods` would."""

from collections.abc import Callable

from covey.api.objects import Obj, dig
from covey.api.resources import (
    DEPLOYMENTS,
    DISAGGREGATED_SETS,
    JOBS,
    LEADER_WORKER_SETS,
    PODS,
    REPLICA_SETS,
    STATEFUL_SETS,
    Resource,
)

MAX_PODS = 100_000
_REPLICATED = {resource.id for resource in (STATEFUL_SETS, DEPLOYMENTS, REPLICA_SETS, LEADER_WORKER_SETS)}


def pod_limit_problem(
    resource: Resource, old: Obj | None, new: Obj, count: Callable[[str], int]
) -> str | None:
    """Says why a valid write is refused: it is one pod too many, or a workload that could never fit.

    `count` gives the number of stored objects of a resource. A workload that is too large may still shrink.
    """
    if resource is PODS:
        if old is None and count(PODS.id) >= MAX_PODS:
            return f"the cluster already has {MAX_PODS} pods, which is covey's limit"
    elif (wanted := _pods_wanted(resource, new)) > MAX_PODS and wanted > _pods_wanted(resource, old):
        return f"it asks for {wanted} pods, and covey's limit is {MAX_PODS}"
    return None


def _pods_wanted(resource: Resource, obj: Obj | None) -> int:
    if obj is not None and resource is JOBS:
        parallelism = obj["spec"].get("parallelism", 1)
        return int(min(parallelism, obj["spec"].get("completions", parallelism)))
    if obj is not None and resource.id == DISAGGREGATED_SETS.id:
        one_slice = sum(_pods_wanted(LEADER_WORKER_SETS, role) for role in obj["spec"]["roles"])
        return int(obj["spec"].get("slices", 1) * one_slice)
    if obj is not None and resource.id in _REPLICATED:
        size = dig(obj, "spec", "leaderWorkerTemplate", "size", default=1)
        return int(obj["spec"].get("replicas", 1) * size)
    return 0
