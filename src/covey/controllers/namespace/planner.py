"""What every namespace is given, and how a deleted one is emptied."""

from collections import Counter
from collections.abc import Mapping, Sequence

from covey.api.objects import Obj, dig, is_terminating, name_of, set_condition
from covey.api.resources import CONFIG_MAPS, NAMESPACES, PODS, SERVICE_ACCOUNTS, Resource
from covey.api.verbs import Propagation
from covey.reconcile.actions import Action, Create, Delete, Plan, Update, set_status

DEFAULT_ACCOUNT = "default"
ROOT_CA = "kube-root-ca.crt"
_FINALIZER = "kubernetes"
_HELD = "Some content in the namespace has finalizers remaining"
_NOT_HELD = "All content-preserving finalizers finished"


def furnish(namespace: Obj, account: Obj | None, root_ca: Obj | None, ca_pem: str) -> Plan:
    if is_terminating(namespace):
        return Plan()

    def blank(resource: Resource, name: str) -> Obj:
        metadata = {"name": name, "namespace": name_of(namespace)}
        return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}

    actions: list[Action] = []
    data = {"ca.crt": ca_pem}
    if account is None:
        actions.append(Create(SERVICE_ACCOUNTS, blank(SERVICE_ACCOUNTS, DEFAULT_ACCOUNT)))
    if root_ca is None:
        actions.append(Create(CONFIG_MAPS, {**blank(CONFIG_MAPS, ROOT_CA), "data": data}))
    elif root_ca.get("data") != data:
        actions.append(Update(CONFIG_MAPS, {**root_ca, "data": data}))
    return Plan(actions)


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
