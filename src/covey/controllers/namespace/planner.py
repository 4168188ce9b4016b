"""What every namespace is given, and how a deleted one is emptied."""

from collections import Counter
from collections.abc import Mapping, Sequence

from covey.api.objects import Obj, dig, is_terminating, set_condition
from covey.api.resources import NAMESPACES, PODS, Resource
from covey.api.verbs import Propagation
from covey.reconcile.actions import Delete, Plan, Update, set_status

_FINALIZER = "kubernetes"
_HELD = "Some content in the namespace has finalizers remaining"
_NOT_HELD = "All content-preserving finalizers finished"


def needs_emptying(namespace: Obj) -> bool:
    return is_terminating(namespace) and _FINALIZER in dig(namespace, "spec", "finalizers", default=())


def next_to_go(contents: Mapping[Resource, Sequence[Obj]]) -> list[tuple[Resource, Obj]]:
    """Pods go first, so that none outlives the Services, Secrets and policies that it stops with."""
    stage = {PODS: contents[PODS]} if contents.get(PODS) else contents
    return [(resource, obj) for resource, objects in stage.items() for obj in objects]


def empty(namespace: Obj, contents: Mapping[Resource, Sequence[Obj]], now: float) -> Plan:
    """Delete what is there; then say what lingers; and once nothing does, let the namespace go."""
    going = next_to_go(contents)
    if not going:
        rest = [each for each in namespace["spec"]["finalizers"] if each != _FINALIZER]
        return Plan([Update(NAMESPACES, {**namespace, "spec": {"finalizers": rest}}, "finalize")])
    background = Propagation.BACKGROUND
    if deletes := [
        Delete(kind, obj, propagation=background) for kind, obj in going if not is_terminating(obj)
    ]:
        return Plan(deletes, wake_at=now)
    kinds = Counter(f"{resource.plural}.{resource.group}" for resource, _ in going)
    finalizers = Counter(each for _, obj in going for each in obj["metadata"].get("finalizers") or ())
    left = ", ".join(f"{kind} has {count} resource instances" for kind, count in sorted(kinds.items()))
    held = ", ".join(f"{name} in {count} resource instances" for name, count in sorted(finalizers.items()))
    conditions = dig(namespace, "status", "conditions")
    for kind, status, reason, message in (
        ("NamespaceContentRemaining", "True", "SomeResourcesRemain", f"Some resources are remaining: {left}"),
        ("NamespaceFinalizersRemaining", "True", "SomeFinalizersRemain", f"{_HELD}: {held}")
        if held
        else ("NamespaceFinalizersRemaining", "False", "ContentHasNoFinalizers", _NOT_HELD),
    ):
        condition = {"type": kind, "status": status, "reason": reason, "message": message}
        conditions = set_condition(conditions, condition, now)
    return Plan(set_status(NAMESPACES, namespace, {**namespace.get("status", {}), "conditions": conditions}))
