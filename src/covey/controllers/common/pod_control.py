"""Chooses and deletes surplus pods, as upstream's ActivePodsWithRanks does."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from covey.api.objects import (
    Obj,
    annotations_of,
    condition_of,
    dig,
    name_of,
    parse_time,
)
from covey.api.pods import container_statuses, is_ready, node_of, phase_of
from covey.api.resources import PODS
from covey.reconcile.actions import Action, Delete, InOrder, Record

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


_PHASE_ORDER = {"Pending": 0, "Unknown": 1, "Running": 2}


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
