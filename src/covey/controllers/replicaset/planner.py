"""Creates and deletes a ReplicaSet's pods, as upstream's `manageReplicas` does, and computes its status."""

from collections.abc import Sequence

from covey.api.objects import Obj, dig, is_terminating, labels_of, name_of
from covey.api.pods import available_at, is_finished
from covey.api.resources import PODS, REPLICA_SETS
from covey.controllers.common.pod_control import (
    MAX_PODS_PER_SYNC,
    delete_pod,
    pod_from_template,
    pods_to_delete,
)
from covey.reconcile.actions import Action, Create, Plan, set_status


def plan_replica_set(replica_set: Obj, pods: Sequence[Obj], now: float) -> Plan:
    spec = replica_set["spec"]
    active = [pod for pod in pods if not is_finished(pod) and not is_terminating(pod)]
    missing = 0 if is_terminating(replica_set) else spec.get("replicas", 1) - len(active)
    actions: list[Action] = []
    if missing > 0:
        pod = pod_from_template(replica_set, f"{name_of(replica_set)}-")
        # Slow start: batches double, so a template that the server refuses costs one request a pass.
        actions += [Create(PODS, pod, replica_set)] * min(missing, len(active) + 1, MAX_PODS_PER_SYNC)
    elif missing < 0:
        actions += [
            delete_pod(pod, replica_set) for pod in pods_to_delete(active, min(-missing, MAX_PODS_PER_SYNC))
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
