"""Builds pods from a template and deletes surplus ones, as upstream's PodControl does."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from covey.api.objects import (
    Obj,
    annotations_of,
    condition_of,
    dig,
    name_of,
    namespace_of,
    owner_reference,
    parse_time,
)
from covey.api.pods import container_statuses, is_ready, node_of, phase_of
from covey.api.resources import PODS
from covey.reconcile.actions import Action, Delete, InOrder, RecordEvent

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


_PHASE_ORDER = {"Pending": 0, "Unknown": 1, "Running": 2}


def delete_pod(pod: Obj, owner: Obj, *first: Action) -> Action:
    event = RecordEvent(owner, "SuccessfulDelete", f"Deleted pod: {name_of(pod)}", once=True)
    return InOrder([*first, Delete(PODS, pod), event])


def pods_to_delete(pods: Sequence[Obj], count: int) -> list[Obj]:
    """Chooses `count` pods to delete, as upstream's ActivePodsWithRanks does.

    The least started go first, then those with the lowest deletion cost, those that share a node, and the
    newest.
    """
    ordered = sorted(pods, key=_keep_priority, reverse=True)
    seen: Counter[str] = Counter()
    ranked = []
    for position, pod in enumerate(ordered):
        seen[node_of(pod)] += 1  # the first pod seen on a node is the last of them to be deleted
        progress = (bool(node_of(pod)), _PHASE_ORDER.get(phase_of(pod), 0), is_ready(pod))
        ranked.append((progress, _deletion_cost(pod), -seen[node_of(pod)], -position))
    return [ordered[-rank[-1]] for rank in sorted(ranked)[:count]]


def _keep_priority(pod: Obj) -> tuple[bool, int, float, int, float, str]:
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


_COPIED_FROM_TEMPLATE = ("labels", "annotations", "finalizers")


#: Pods that one pass creates or deletes, so that a vast count cannot hold up everything else.
MAX_PODS_PER_SYNC = 500


def pod_from_template(owner: Obj, prefix: str) -> Obj:
    template = owner["spec"]["template"]
    given = template.get("metadata") or {}
    metadata = {field: given[field] for field in _COPIED_FROM_TEMPLATE if given.get(field)}
    metadata |= {"generateName": prefix, "namespace": namespace_of(owner)}
    metadata["ownerReferences"] = [owner_reference(owner)]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
