"""Decides when a workload is ready for `--wait`, like the status viewers of `kubectl rollout status`."""

from collections.abc import Sequence
from dataclasses import dataclass

from covey.api.cluster_state import ClusterState
from covey.api.objects import (
    Key,
    Obj,
    controller_of,
    dig,
    has_condition,
    is_controlled_by,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
)
from covey.api.pods import container_statuses, is_ready, phase_of
from covey.api.resources import (
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    DISAGGREGATED_SETS,
    JOBS,
    LEADER_WORKER_SETS,
    PODS,
    REPLICA_SETS,
    STATEFUL_SETS,
    Resource,
)
from covey.api.well_known import LWS_GROUP_INDEX
from covey.controllers.leaderworkerset.template import size_of

WORKLOADS = (
    STATEFUL_SETS,
    LEADER_WORKER_SETS,
    DISAGGREGATED_SETS,
    DEPLOYMENTS,
    REPLICA_SETS,
    DAEMON_SETS,
    CRON_JOBS,
    JOBS,
    PODS,
)


@dataclass(frozen=True, slots=True)
class Readiness:
    ready: bool
    summary: str
    #: True if the workload has failed for good, so that waiting longer cannot help.
    failed: bool = False


def resource_of(workload: Obj) -> Resource:
    return next(resource for resource in WORKLOADS if resource.kind == workload["kind"])


def top_level_workloads(state: ClusterState, namespace: str = "") -> list[Obj]:
    """Return the workloads that have no controller and are not being deleted."""
    return [
        obj
        for resource in WORKLOADS
        for obj in state.all(resource, namespace)
        if controller_of(obj) is None and not is_terminating(obj)
    ]


def readiness(obj: Obj, state: ClusterState) -> Readiness:
    match obj["kind"]:
        case "Pod":
            return _pod(obj, state)
        case "Job":
            return _job(obj)
        case "DaemonSet":
            return _daemon_set(obj, state)
        case "DisaggregatedSet":
            return _disaggregated_set(obj, state)
        case "CronJob":
            return Readiness(True, "suspended" if obj["spec"].get("suspend") else obj["spec"]["schedule"])
        case _:
            return _replicated(obj, state)


def set_that_keeps(pod: Key, state: ClusterState) -> Obj | None:
    """Return the StatefulSet or LeaderWorkerSet that makes a pod of this name whenever it is missing."""

    def numbered(name: str) -> tuple[str, int]:
        stem, _, number = name.rpartition("-")
        return stem, int(number) if number.isdecimal() and len(number) < 11 else -1

    parent, ordinal = numbered(pod.name)
    candidates = ((STATEFUL_SETS, parent, ordinal, 0), (LEADER_WORKER_SETS, parent, ordinal, 0))
    for resource, name, index, worker in (
        *candidates,
        (LEADER_WORKER_SETS, *numbered(parent), ordinal or -1),
    ):
        if (obj := state.get(resource, Key(pod.namespace, name))) and not is_terminating(obj):
            spec = obj["spec"]
            first, size = dig(spec, "ordinals", "start", default=0), dig(spec, "leaderWorkerTemplate", "size")
            if 0 <= index - first < spec.get("replicas", 1) and 0 <= worker < (size or 1):
                return obj
    return None


def _pod(pod: Obj, state: ClusterState) -> Readiness:
    """Failed or Succeeded is final, unless the pod is being deleted or its set will replace it."""
    phase, owner = phase_of(pod), controller_of(pod) and set_that_keeps(key_of(pod), state)
    if phase in ("Succeeded", "Failed") and not (is_terminating(pod) or owner):
        return Readiness(phase == "Succeeded", phase.lower(), failed=phase == "Failed")
    ready = is_ready(pod) and not is_terminating(pod) and not (owner and _group_is_ending(pod, owner, state))
    return Readiness(ready, "ready" if ready else "not ready")


def _group_is_ending(pod: Obj, owner: Obj, state: ClusterState) -> bool:
    """Whether the pod's LeaderWorkerSet is about to recreate its group."""
    if dig(owner, "spec", "leaderWorkerTemplate", "restartPolicy", default="None") in ("None", "Default"):
        return False
    name = f"{name_of(owner)}-{labels_of(pod).get(LWS_GROUP_INDEX)}"
    if (leader := state.get(PODS, Key(namespace_of(pod), name))) is None:
        return True
    return any(
        is_terminating(each) or any(status.get("restartCount") for status in container_statuses(each))
        for each in (leader, *state.children(leader))
    )


def _job(job: Obj) -> Readiness:
    if has_condition(job, "Failed"):
        return Readiness(False, "failed", failed=True)
    if dig(job, "spec", "suspend"):
        return Readiness(True, "suspended")
    done, wanted = dig(job, "status", "succeeded", default=0), dig(job, "spec", "completions", default=1)
    return Readiness(has_condition(job, "Complete"), f"{done}/{wanted} complete")


def _daemon_set(obj: Obj, state: ClusterState) -> Readiness:
    status = obj.get("status") or {}
    wanted, updated = status.get("desiredNumberScheduled", 0), status.get("updatedNumberScheduled", 0)
    pods = [pod for pod in state.pods_of(obj) if not is_terminating(pod)]
    ready = sum(map(is_ready, pods))
    summary = f"{ready}/{wanted} pods ready"
    if status.get("observedGeneration", 0) < obj["metadata"]["generation"]:
        return Readiness(False, summary)
    if updated < wanted and dig(obj, "spec", "updateStrategy", "type") != "OnDelete":
        return Readiness(False, summary + (f", {updated}/{wanted} updated" if len(pods) >= wanted else ""))
    # A pod that is kept on a tainted or dead node is not among those wanted.
    expected = wanted + status.get("numberMisscheduled", 0)
    return Readiness(
        min(ready, status.get("numberAvailable", 0)) >= wanted and len(pods) <= expected, summary
    )


def _disaggregated_set(obj: Obj, state: ClusterState) -> Readiness:
    """Its own status lags behind its LeaderWorkerSets, so each of those must be ready too."""
    spec, sets = obj["spec"], [lws for lws in state.children(obj) if not is_terminating(lws)]
    wanted = sum(
        dig(each, "spec", "replicas", default=1)
        * dig(each, "spec", "leaderWorkerTemplate", "size", default=1)
        for each in sets or spec["roles"] * spec.get("slices", 1)
    )
    ready = sum(is_ready(pod) and not is_terminating(pod) for pod in state.pods_of(obj))
    summary = f"{ready}/{wanted} pods ready"
    if dig(obj, "status", "observedGeneration", default=0) < obj["metadata"]["generation"]:
        return Readiness(False, summary)
    roles = dig(obj, "status", "roleStatuses", default=())
    groups, updated = (sum(role.get(field, 0) for role in roles) for field in ("replicas", "updatedReplicas"))
    if updated < groups:
        summary += f", {updated}/{groups} groups updated"
    is_whole = len(sets) == len(spec["roles"]) * spec.get("slices", 1)
    settled = has_condition(obj, "Available") and is_whole
    return Readiness(settled and all(_replicated(lws, state).ready for lws in sets), summary)


def _replicated(obj: Obj, state: ClusterState) -> Readiness:
    # The pods are counted as well as the status, which lags behind a deletion or a crash.
    replicas, status = dig(obj, "spec", "replicas", default=1), obj.get("status") or {}
    pods = [pod for pod in state.pods_of(obj) if not is_terminating(pod)]
    has_groups = obj["kind"] == LEADER_WORKER_SETS.kind
    wanted = _pods_in_groups(obj, replicas, pods) if has_groups else replicas
    ready = sum(map(is_ready, pods))
    summary = f"{ready}/{wanted} pods ready"
    if status.get("observedGeneration", 0) < obj["metadata"].get("generation", 0):
        return Readiness(False, summary)
    due = _due_for_update(obj, replicas)
    if (updated := status.get("updatedReplicas", 0)) < due and len(pods) >= wanted:
        summary += f", {updated}/{due} updated"
    available = status.get("availableReplicas", status.get("readyReplicas", 0))
    # A LeaderWorkerSet counts its surge groups as updated.
    settled = has_condition(obj, "Available") if has_groups else updated >= due
    return Readiness(ready == len(pods) == wanted and available >= replicas and settled, summary)


def _pods_in_groups(lws: Obj, replicas: int, pods: Sequence[Obj]) -> int:
    """Count the pods that an LWS should have. A partition keeps surge groups and groups of an older size."""
    size = int(dig(lws, "spec", "leaderWorkerTemplate", "size", default=1))
    if not _partition(lws):
        return replicas * size
    sizes = [size_of(pod) for pod in pods if is_controlled_by(pod, lws)]
    return sum(sizes) + size * max(0, replicas - len(sizes))


def _due_for_update(obj: Obj, replicas: int) -> int:
    """Count the replicas that the rollout must update before it is complete."""
    spec = obj["spec"]
    if obj["kind"] == "ReplicaSet" or spec.get("paused") or dig(spec, "updateStrategy", "type") == "OnDelete":
        return 0
    return max(0, replicas - _partition(obj))


def _partition(obj: Obj) -> int:
    spec = obj["spec"]
    rolling = dig(spec, "updateStrategy", "rollingUpdate") or dig(
        spec, "rolloutStrategy", "rollingUpdateConfiguration"
    )
    return int(dig(rolling, "partition", default=0))
