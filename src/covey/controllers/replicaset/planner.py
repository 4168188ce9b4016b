"""A ReplicaSet keeps a number of interchangeable pods."""

from collections.abc import Sequence

from covey.api.objects import (
    Obj,
    dig,
    is_terminating,
    labels_of,
    name_of,
)
from covey.api.pods import available_at, is_finished
from covey.api.resources import PODS, REPLICA_SETS
from covey.controllers.common.controller_ref import MOST_AT_ONCE, pod_from_template
from covey.controllers.common.pod_control import most_expendable, remove_pod
from covey.reconcile.actions import Action, Create, Plan, set_status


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
