"""Why a set, a Deployment or a Job is not ready."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key, Obj, condition_of, is_terminating, name_of, namespace_of
from covey.api.pods import is_ready, phase_of
from covey.api.resources import NODES, PODS, PVCS, REVISIONS, SERVICES
from covey.controllers.common.sets import lister
from covey.controllers.common.sets.steps import Wait
from covey.controllers.common.sets.sync import waits_of
from covey.controllers.leaderworkerset import planner as leader_worker_set
from covey.controllers.statefulset import planner as stateful_set
from covey.ops.readiness import readiness
from covey.ops.why.containers import what_to_add
from covey.ops.why.pods import explain_member
from covey.ops.why.reason import Reason, held_by_finalizers, title, warnings_about

_PODS_SHOWN = 3


def explain_workload(obj: Obj, state: ClusterState) -> Reason:
    result = readiness(obj, state)
    if is_terminating(obj):
        causes = [*held_by_finalizers(obj), *explain_pods(state.pods_of(obj), state)]
        return Reason(f"{title(obj)} is being deleted", causes=causes)
    unwell = {name_of(pod): pod for pod in state.pods_of(obj) if _is_unwell(pod)}
    causes = []
    for wait in _waits(obj, state):
        holders = [unwell.pop(name_of(p)) for p in _awaited(obj, wait, state) if name_of(p) in unwell]
        causes.append(Reason(wait.message, wait.remedy, explain_pods(holders, state)))
    if not result.ready:
        causes += [*_refusals(obj, state), *explain_pods(list(unwell.values()), state)]
    return Reason(
        f"{title(obj)} is {'ready' if result.ready else 'not ready'}: {result.summary}", causes=causes
    )


def explain_pods(pods: Sequence[Obj], state: ClusterState) -> list[Reason]:
    """Pods that wait for the same reasons are told once."""
    alike: dict[tuple[str, ...], tuple[Reason, list[str]]] = {}
    examined = pods[: _PODS_SHOWN * 10]
    for pod in examined:
        reason = explain_member(pod, state)
        alike.setdefault(tuple(cause.text for cause in reason.causes), (reason, []))[1].append(name_of(pod))
    told = list(alike.values())[:_PODS_SHOWN]
    reasons = [replace(reason, text=reason.text + _likewise(names[1:])) for reason, names in told]
    if untold := len(pods) - sum(len(names) for _, names in told):
        reasons.append(Reason(f"{untold} more pods are not ready"))
    return reasons


def _likewise(names: Sequence[str]) -> str:
    more = f" and {len(names) - _PODS_SHOWN} more" if len(names) > _PODS_SHOWN else ""
    return f" (likewise {', '.join(names[:_PODS_SHOWN])}{more})" if names else ""


def _is_unwell(pod: Obj) -> bool:
    return is_terminating(pod) or not (is_ready(pod) or phase_of(pod) == "Succeeded")


def _waits(obj: Obj, state: ClusterState) -> list[Wait]:
    """From the planners that the controllers run, so the two cannot disagree."""
    nearby = (o for kind in (PODS, SERVICES, PVCS, REVISIONS) for o in state.all(kind, namespace_of(obj)))
    around = lister.StaticLister([*nearby, *state.all(NODES)])
    if obj["kind"] == "StatefulSet":
        return waits_of(stateful_set.RULES, obj, around, state.now)
    if obj["kind"] == "LeaderWorkerSet":
        return waits_of(leader_worker_set.RULES, obj, around, state.now)
    return []


def _awaited(obj: Obj, wait: Wait, state: ClusterState) -> Iterator[Obj]:
    for name in wait.on:
        if pod := state.get(PODS, Key(namespace_of(obj), name)):
            yield from (pod, *state.pods_of(pod))  # a leader stands for its group


def _refusals(obj: Obj, state: ClusterState) -> Iterator[Reason]:
    if (failed := condition_of(obj, "Failed")) and failed["status"] == "True":
        yield Reason(failed.get("message", "it has failed"), "delete the Job, and apply it again")
    if obj["spec"].get("paused"):
        yield Reason("it is paused", "run `kubectl rollout resume`")
    creators = (obj, *(child for child in state.children(obj) if child["kind"] != PODS.kind))
    refused = (e for c in creators for e in warnings_about(c, state) if e.get("reason") == "FailedCreate")
    if event := next(refused, None):
        message = event.get("message", "")
        yield Reason(message, what_to_add(message) or "correct the template")
