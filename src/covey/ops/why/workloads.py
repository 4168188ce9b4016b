"""Explains why a StatefulSet, LeaderWorkerSet, Deployment, ReplicaSet or Job is not ready."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key, Obj, condition_of, is_terminating, name_of, namespace_of
from covey.api.pods import is_ready, phase_of
from covey.api.resources import CONTROLLER_REVISIONS, NODES, PODS, PVCS, SERVICES
from covey.controllers.common.sets import lister
from covey.controllers.common.sets.steps import Wait
from covey.controllers.common.sets.sync import waits_of
from covey.controllers.leaderworkerset import planner as leader_worker_set
from covey.controllers.statefulset import planner as stateful_set
from covey.faults.planner import active_faults
from covey.ops.names import display_name, join_names
from covey.ops.readiness import readiness
from covey.ops.why.containers import missing_object_advice
from covey.ops.why.pods import explain_fault, explain_pod_readiness
from covey.ops.why.reason import Reason, held_by_finalizers, warnings_about

_PODS_SHOWN = 3
_DEAD_WEBHOOK_ADVICE = (
    "get that webhook's server running; under --no-webhooks, pods would start without its checks and changes"
)
_FAILED_JOB_ADVICE = (
    "read its logs, which go with it; if it is safe to repeat, delete the Job and apply it again"
)


def explain_workload(obj: Obj, state: ClusterState) -> Reason:
    result = readiness(obj, state)
    if is_terminating(obj):
        causes = [*held_by_finalizers(obj), *explain_pods(state.pods_of(obj), state)]
        return Reason(f"{display_name(obj)} is being deleted", causes=causes)
    unready = {name_of(pod): pod for pod in state.pods_of(obj) if _is_unready(pod)}
    causes = []
    for wait in _waits(obj, state):
        blocking = [unready.pop(name_of(p)) for p in _awaited_pods(obj, wait, state) if name_of(p) in unready]
        causes.append(Reason(wait.message, wait.remedy, explain_pods(blocking, state)))
    if not result.ready:
        causes += [*_workload_problems(obj, state), *explain_pods(list(unready.values()), state)]
    causes += _faults_on_ready_pods(obj, state)
    return Reason(
        f"{display_name(obj)} is {'ready' if result.ready else 'not ready'}: {result.summary}", causes=causes
    )


def explain_pods(pods: Sequence[Obj], state: ClusterState) -> list[Reason]:
    """Explain a few pods. Pods that have the same causes are reported together."""
    by_causes: dict[tuple[str, ...], tuple[Reason, list[str]]] = {}
    examined = pods[: _PODS_SHOWN * 10]
    for pod in examined:
        reason = explain_pod_readiness(pod, state)
        by_causes.setdefault(tuple(cause.text for cause in reason.causes), (reason, []))[1].append(
            name_of(pod)
        )
    shown = list(by_causes.values())[:_PODS_SHOWN]
    reasons = [replace(reason, text=reason.text + _others_suffix(names[1:])) for reason, names in shown]
    if omitted := len(pods) - sum(len(names) for _, names in shown):
        reasons.append(Reason(f"{omitted} more pods are not ready"))
    return reasons


def _faults_on_ready_pods(obj: Obj, state: ClusterState) -> Iterator[Reason]:
    """An unready pod's own explanation names its faults."""
    for fault in active_faults(state):
        hit = [
            name_of(pod) for pod in state.pods_of(obj) if not _is_unready(pod) and fault.affects(pod, state)
        ]
        if hit:
            yield explain_fault(fault, f"{hit[0]}{_others_suffix(hit[1:])} is")


def _others_suffix(names: Sequence[str]) -> str:
    return f" (likewise {join_names(names, _PODS_SHOWN)})" if names else ""


def _is_unready(pod: Obj) -> bool:
    return is_terminating(pod) or not (is_ready(pod) or phase_of(pod) == "Succeeded")


def _waits(obj: Obj, state: ClusterState) -> list[Wait]:
    """Ask the controllers' own planners what a set waits for, so that `why` cannot disagree with them."""
    objects = (
        o for kind in (PODS, SERVICES, PVCS, CONTROLLER_REVISIONS) for o in state.all(kind, namespace_of(obj))
    )
    static_lister = lister.StaticLister([*objects, *state.all(NODES)])
    if obj["kind"] == "StatefulSet":
        return waits_of(stateful_set.PLANNER, obj, static_lister, state.now)
    if obj["kind"] == "LeaderWorkerSet":
        return waits_of(leader_worker_set.PLANNER, obj, static_lister, state.now)
    return []


def _awaited_pods(obj: Obj, wait: Wait, state: ClusterState) -> Iterator[Obj]:
    for name in wait.on:
        if pod := state.get(PODS, Key(namespace_of(obj), name)):
            yield from (pod, *state.pods_of(pod))  # waiting for a leader means waiting for its group


def _workload_problems(obj: Obj, state: ClusterState) -> Iterator[Reason]:
    if (failed := condition_of(obj, "Failed")) and failed["status"] == "True":
        yield Reason(failed.get("message", "it has failed"), _FAILED_JOB_ADVICE)
    if obj["spec"].get("paused"):
        yield Reason("it is paused", "run `kubectl rollout resume` when its pods may be replaced")
    creators = (obj, *(child for child in state.children(obj) if child["kind"] != PODS.kind))
    refused = (e for c in creators for e in warnings_about(c, state) if e.get("reason") == "FailedCreate")
    if event := next(refused, None):
        message = event.get("message", "")
        advice = missing_object_advice(message) or "correct the template"
        yield Reason(message, _DEAD_WEBHOOK_ADVICE if "failed calling webhook" in message else advice)
