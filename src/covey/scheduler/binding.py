"""Selects the pods to schedule, and builds the Binding or the PodScheduled condition for each."""

from covey.api.objects import Obj, dig, is_terminating, key_of, set_condition, uid_of
from covey.api.pods import is_finished, node_of
from covey.api.resources import PODS
from covey.reconcile.actions import CreateSubresource, InOrder, Plan, RecordEvent, set_status

SCHEDULER_NAME = "default-scheduler"


def needs_scheduling(pod: Obj) -> bool:
    spec = pod["spec"]
    return (
        not (node_of(pod) or spec.get("schedulingGates") or is_terminating(pod) or is_finished(pod))
        and (spec.get("schedulerName") or SCHEDULER_NAME) == SCHEDULER_NAME
    )


def bind(pod: Obj, node: str) -> Plan:
    key = key_of(pod)
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": key.name, "namespace": key.namespace, "uid": uid_of(pod)},
        "target": {"kind": "Node", "name": node},
    }
    event = RecordEvent(pod, "Scheduled", f"Successfully assigned {key} to {node}", once=True)
    return Plan([InOrder([CreateSubresource(PODS, key, "binding", binding), event])])


def mark_unschedulable(pod: Obj, message: str, now: float) -> Plan:
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    before = dig(pod, "status", "conditions", default=[])
    if any(condition.items() <= each.items() for each in before):
        return Plan()
    status = {**pod.get("status", {}), "conditions": set_condition(before, condition, now)}
    event = RecordEvent(pod, "FailedScheduling", message, warning=True)
    return Plan([InOrder([*set_status(PODS, pod, status), event])])
