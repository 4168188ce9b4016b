"""Deletes a namespace's contents and finalizes it, as upstream's NamespacedResourcesDeleter does."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from covey.api.objects import Obj, dig, is_terminating, set_condition
from covey.api.resources import NAMESPACES, PODS, Resource
from covey.api.verbs import Propagation
from covey.reconcile.actions import MAX_ACTIONS_PER_PASS, Delete, Plan, Update, set_status

_FINALIZER = "kubernetes"
_FINALIZERS_REMAIN = "Some content in the namespace has finalizers remaining"
_NO_FINALIZERS = "All content-preserving finalizers finished"


def needs_finalizing(namespace: Obj) -> bool:
    return is_terminating(namespace) and _FINALIZER in dig(namespace, "spec", "finalizers", default=())


def next_to_delete(contents: Mapping[Resource, Sequence[Obj]]) -> list[tuple[Resource, Obj]]:
    """Returns the pods if there are any, since they may need the other objects while they stop."""
    stage = {PODS: contents[PODS]} if contents.get(PODS) else contents
    return [(resource, obj) for resource, objects in stage.items() for obj in objects]


def plan_deletion(namespace: Obj, contents: Mapping[Resource, Sequence[Obj]], now: float) -> Plan:
    """Deletes the contents, reports what remains, and removes the finalizer once nothing does."""
    objects = next_to_delete(contents)
    if not objects:
        rest = [each for each in namespace["spec"]["finalizers"] if each != _FINALIZER]
        return Plan([Update(NAMESPACES, {**namespace, "spec": {"finalizers": rest}}, "finalize")])
    background = Propagation.BACKGROUND
    deletes = (Delete(kind, obj, propagation=background) for kind, obj in objects if not is_terminating(obj))
    if batch := list(islice(deletes, MAX_ACTIONS_PER_PASS)):
        return Plan(batch, wake_at=now)
    kinds = Counter(f"{resource.plural}.{resource.group}" for resource, _ in objects)
    finalizers = Counter(each for _, obj in objects for each in obj["metadata"].get("finalizers") or ())
    left = ", ".join(f"{kind} has {count} resource instances" for kind, count in sorted(kinds.items()))
    held = ", ".join(f"{name} in {count} resource instances" for name, count in sorted(finalizers.items()))
    conditions = dig(namespace, "status", "conditions")
    for kind, status, reason, message in (
        ("NamespaceContentRemaining", "True", "SomeResourcesRemain", f"Some resources are remaining: {left}"),
        ("NamespaceFinalizersRemaining", "True", "SomeFinalizersRemain", f"{_FINALIZERS_REMAIN}: {held}")
        if held
        else ("NamespaceFinalizersRemaining", "False", "ContentHasNoFinalizers", _NO_FINALIZERS),
    ):
        condition = {"type": kind, "status": status, "reason": reason, "message": message}
        conditions = set_condition(conditions, condition, now)
    return Plan(set_status(NAMESPACES, namespace, {**namespace.get("status", {}), "conditions": conditions}))
