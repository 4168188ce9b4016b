"""A ReplicaSet keeps a number of interchangeable pods."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from covey.api.objects import (
    Obj,
    annotations_of,
    condition_of,
    dig,
    is_terminating,
    labels_of,
    name_of,
    parse_time,
)
from covey.api.pods import available_at, container_statuses, is_finished, is_ready, node_of, phase_of
from covey.api.resources import PODS, REPLICA_SETS
from covey.controllers.common.controller_ref import MOST_AT_ONCE, pod_from_template
from covey.reconcile.actions import Action, Create, Delete, InOrder, Plan, Record, set_status

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASE_ORDER = {"Pending": 0, "Unknown": 1, "Running": 2}


def plan_replica_set(replica_set: Obj, pods: Sequence[Obj], now: float) -> Plan:
    spec = replica_set["spec"]
    active = [pod for pod in pods if not is_finished(pod) and not is_terminating(pod)]
    missing = 0 if is_terminating(replica_set) else spec.get("replicas", 1) - len(active)
    actions: list[Action] = []
    if missing > 0:
        pod = pod_from_template(replica_set, f"{name_of(replica_set)}-")
        # Doubling, so that a template which the server refuses costs one request a pass.
        actions += [Create(PODS, pod, replica_set)] * min(missing, len(active) + 1, MOST_AT_ONCE)
    elif missing < 0:
        actions += [
            remove_pod(pod, replica_set) for pod in most_expendable(active, min(-missing, MOST_AT_ONCE))
        ]
    times = [at for pod in active if (at := available_at(pod, spec.get("minReadySeconds", 0))) is not None]
    labels = dig(spec, "template", "metadata", "labels", default={}).items()
    counts = {
        "fullyLabeledReplicas": sum(labels <= labels_of(pod).items() for pod in active),
        "readyReplicas": len(times),
        "availableReplicas": sum(at <= now for at in times),
        "observedGeneration": replica_set["metadata"].get("generation"),
    }
    status = {"replicas": len(active), **{field: count for field, count in counts.items() if count}}
    actions += set_status(REPLICA_SETS, replica_set, status)
    return Plan(actions, min((at for at in times if at > now), default=None))


def remove_pod(pod: Obj, owner: Obj, *first: Action) -> Action:
    told = Record(owner, "SuccessfulDelete", f"Deleted pod: {name_of(pod)}", once=True)
    return InOrder([*first, Delete(PODS, pod), told])


def most_expendable(pods: Sequence[Obj], count: int) -> list[Obj]:
    """Those least far along, then the cheapest, those that share a node, and the newest."""
    ordered = sorted(pods, key=_seniority, reverse=True)
    seen: Counter[str] = Counter()
    ranked = []
    for position, pod in enumerate(ordered):
        seen[node_of(pod)] += 1  # a node's most senior pod is the last of its pods to go
        progress = (bool(node_of(pod)), _PHASE_ORDER.get(phase_of(pod), 0), is_ready(pod))
        ranked.append((progress, _deletion_cost(pod), -seen[node_of(pod)], -position))
    return [ordered[-rank[-1]] for rank in sorted(ranked)[:count]]


def _seniority(pod: Obj) -> tuple[bool, int, float, int, float, str]:
    ready_since = dig(condition_of(pod, "Ready"), "lastTransitionTime") if is_ready(pod) else None
    return (
        is_ready(pod),
        _deletion_cost(pod),
        -parse_time(ready_since) if ready_since else 0,
        -max((each.get("restartCount", 0) for each in container_statuses(pod)), default=0),
        -parse_time(pod["metadata"]["creationTimestamp"]),
        name_of(pod),
    )


def _deletion_cost(pod: Obj) -> int:
    with suppress(ValueError):
        return int(annotations_of(pod).get(DELETION_COST, 0))
    return 0
