"""Evicts the pods of a node that was deleted or has a NoExecute taint."""

from collections.abc import Mapping
from math import inf

from covey.api.objects import Obj, dig, is_terminating, key_of, parse_time, set_condition
from covey.api.pods import is_finished
from covey.api.resources import PODS
from covey.api.taints import Taint, Toleration
from covey.reconcile.actions import Action, Delete, InOrder, Plan, RecordEvent, set_status


def no_execute_taints(node: Obj) -> list[Taint]:
    taints = map(Taint.of, dig(node, "spec", "taints", default=()))
    return [taint for taint in taints if taint.effect == "NoExecute"]


def plan_orphaned_pod(pod: Obj, now: float) -> Plan:
    """Fails and force-deletes a pod whose node is gone, since no kubelet will confirm that it stopped."""
    failing = _set_disruption_target(
        pod, "DeletionByPodGC", "PodGC: node no longer exists", now, phase="Failed"
    )
    gone = pod["metadata"].get("deletionGracePeriodSeconds") == 0
    return Plan([InOrder(failing if gone else [*failing, Delete(PODS, pod, grace=0)])])


def plan_taint_eviction(pod: Obj, tainted_since: Mapping[Taint, float], now: float) -> Plan:
    """Deletes the pod once it no longer tolerates one of the taints."""
    created = parse_time(pod["metadata"]["creationTimestamp"])
    due = min(
        (max(at, created) + _toleration_seconds(pod, taint) for taint, at in tainted_since.items()),
        default=inf,
    )
    if due == inf or is_terminating(pod):
        return Plan()
    if now < due:
        return Plan(wake_at=due)
    marking = _set_disruption_target(
        pod, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint", now
    )
    event = RecordEvent(pod, "TaintManagerEviction", f"Marking for deletion Pod {key_of(pod)}", once=True)
    return Plan([InOrder([*marking, event, Delete(PODS, pod)])])


def _toleration_seconds(pod: Obj, taint: Taint) -> float:
    for toleration in pod["spec"].get("tolerations") or ():
        if Toleration.of(toleration).covers(taint):
            return float(toleration.get("tolerationSeconds", inf))
    return -inf


def _set_disruption_target(pod: Obj, reason: str, message: str, now: float, **fields: str) -> list[Action]:
    if is_finished(pod):
        return []
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}
    conditions = set_condition(dig(pod, "status", "conditions"), condition, now)
    return set_status(PODS, pod, {**pod.get("status", {}), **fields, "conditions": conditions})
