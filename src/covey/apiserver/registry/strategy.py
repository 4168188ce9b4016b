"""What the server itself sets on an object when it is created or updated. Pure."""

from collections.abc import Callable

from covey.api.kinds.job.validation import generated_labels
from covey.api.objects import Obj, dig, format_time, is_same, labels_of, name_of, uid_of, with_metadata
from covey.api.quantities import parse_quantity
from covey.api.resources import DEPLOYMENTS, ENDPOINT_SLICES, JOBS, NAMESPACES, PODS, Resource

_SERVER_OWNED = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
_WITH_GENERATION = frozenset({
    "Pod", "ReplicationController", "StatefulSet", "Deployment", "ReplicaSet", "DaemonSet", "Job", "CronJob",
    "PodDisruptionBudget", "EndpointSlice", "CustomResourceDefinition", "NetworkPolicy", "Ingress",
    "IngressClass", "PriorityClass", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
    "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "PodTemplate", "DeviceClass",
    "FlowSchema", "PriorityLevelConfiguration",
})  # fmt: skip
_INITIAL_STATUS: dict[str, Obj] = {
    "Namespace": {"phase": "Active"},
    "Service": {"loadBalancer": {}},
    "Ingress": {"loadBalancer": {}},
    "PersistentVolumeClaim": {"phase": "Pending"},
    "PersistentVolume": {"phase": "Pending"},
    "StatefulSet": {"replicas": 0, "availableReplicas": 0},
    "ReplicaSet": {"replicas": 0},
    "ReplicationController": {"replicas": 0},
    "HorizontalPodAutoscaler": {"desiredReplicas": 0},
    "PodDisruptionBudget": dict.fromkeys(
        ("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"), 0
    ),
    "DaemonSet": dict.fromkeys(
        ("currentNumberScheduled", "numberMisscheduled", "desiredNumberScheduled", "numberReady"), 0
    ),
}


def created(resource: Resource, obj: Obj, uid: str, now: float) -> Obj:
    meta = {name: value for name, value in obj["metadata"].items() if name not in _SERVER_OWNED}
    meta["uid"], meta["creationTimestamp"] = uid, format_time(now)
    if resource.custom is not None or resource.kind in _WITH_GENERATION:
        meta["generation"] = 1
    obj = {**obj, "metadata": meta}
    if resource.custom is not None:
        return _with_field(obj, "status", None) if "status" in resource.subresources else obj
    if "status" in resource.subresources:
        keeps_own = resource.kind == "Node"  # a node registers with its capacity
        obj["status"] = obj.get("status", {}) if keeps_own else _INITIAL_STATUS.get(resource.kind, {})
    finish = _ON_CREATE.get(resource.id)
    return finish(obj) if finish else obj


def updated(resource: Resource, old: Obj, proposed: Obj, subresource: str) -> Obj:
    """The parts of `proposed` that a write to this subresource may change, and the rest from `old`."""
    if subresource == "status":
        new = _with_field(
            old, "status", proposed.get("status") if resource.custom else proposed.get("status") or {}
        )
        if resource.custom is not None:
            return new
        if resource is PODS and "qosClass" not in new["status"]:
            new["status"] = {**new["status"], "qosClass": old["status"]["qosClass"]}
        return _with_metadata_of(new, proposed, ("labels", "annotations", "finalizers"))
    if subresource == "finalize":
        return _with_namespace_finalizers(old, proposed)
    new = _with_metadata_of(proposed, old, _SERVER_OWNED)
    if "status" in resource.subresources:
        new = _with_field(new, "status", old.get("status"))
    return _labelled_namespace(_with_namespace_finalizers(new, old)) if resource is NAMESPACES else new


def with_generation(resource: Resource, old: Obj, new: Obj) -> Obj:
    generation = old["metadata"].get("generation")
    if generation is None or is_same(_intent(resource, old), _intent(resource, new)):
        return new
    return with_metadata(new, generation=generation + 1)


def _intent(resource: Resource, obj: Obj) -> Obj:
    skipped = ("metadata", "status") if "status" in resource.subresources else ("metadata",)
    intent = {name: value for name, value in obj.items() if name not in skipped}
    if resource is DEPLOYMENTS or resource is ENDPOINT_SLICES:
        intent["metadata"] = obj["metadata"].get("annotations" if resource is DEPLOYMENTS else "labels")
    return intent


def _with_field(obj: Obj, name: str, value: object) -> Obj:
    if value is None:
        return {key: kept for key, kept in obj.items() if key != name}
    return {**obj, name: value}


def _with_metadata_of(obj: Obj, source: Obj, names: tuple[str, ...]) -> Obj:
    meta, theirs = dict(obj["metadata"]), source["metadata"]
    for name in names:
        if theirs.get(name) in (None, {}, []):
            meta.pop(name, None)
        else:
            meta[name] = theirs[name]
    return {**obj, "metadata": meta}


def _with_namespace_finalizers(namespace: Obj, source: Obj) -> Obj:
    finalizers = dig(source, "spec", "finalizers")
    return {**namespace, "spec": {"finalizers": finalizers} if finalizers else {}}


def _labelled_namespace(namespace: Obj) -> Obj:
    labels = {**labels_of(namespace), "kubernetes.io/metadata.name": name_of(namespace)}
    return with_metadata(namespace, labels=labels)


def _new_namespace(namespace: Obj) -> Obj:
    finalizers = [*dig(namespace, "spec", "finalizers", default=()), "kubernetes"]
    return _labelled_namespace({**namespace, "spec": {"finalizers": list(dict.fromkeys(finalizers))}})


def _qos_class(spec: Obj) -> str:
    holders = [*spec.get("initContainers", ()), *spec.get("containers", ())]
    pairs = [
        [parse_quantity(dig(holder, "resources", side, name, default=0)) for side in ("requests", "limits")]
        for holder in ([spec] if spec.get("resources") else holders)
        if holder.get("resources")
        for name in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    complete = spec.get("resources") or len(pairs) == 2 * len(holders)
    return "Guaranteed" if complete and all(0 < request == limit for request, limit in pairs) else "Burstable"


def _new_pod(pod: Obj) -> Obj:
    spec = pod.get("spec", {})
    status: Obj = {"phase": "Pending", "qosClass": _qos_class(spec)}
    if spec.get("schedulingGates"):
        gated = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}
        gated["message"] = "Scheduling is blocked due to non-empty scheduling gates"
        status["conditions"] = [{**gated, "lastTransitionTime": pod["metadata"]["creationTimestamp"]}]
    return {**pod, "status": status}


def _new_job(job: Obj) -> Obj:
    spec = job.get("spec", {})
    if spec.get("manualSelector"):
        return job
    template, selector = spec.get("template", {}), spec.get("selector", {})
    labels = generated_labels(job) | dig(template, "metadata", "labels", default={})
    wanted = {"batch.kubernetes.io/controller-uid": uid_of(job), **selector.get("matchLabels", {})}
    template = {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}
    if not labels_of(job):
        job = with_metadata(job, labels=labels)  # an unlabelled Job takes its template's labels
    return {**job, "spec": {**spec, "selector": {**selector, "matchLabels": wanted}, "template": template}}


_ON_CREATE: dict[str, Callable[[Obj], Obj]] = {
    NAMESPACES.id: _new_namespace,
    PODS.id: _new_pod,
    JOBS.id: _new_job,
}
