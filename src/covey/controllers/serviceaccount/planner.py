"""Creates each namespace's default ServiceAccount and root CA ConfigMap."""

from covey.api.objects import Obj, is_terminating, name_of
from covey.api.resources import CONFIG_MAPS, SERVICE_ACCOUNTS, Resource
from covey.reconcile.actions import Action, Create, Plan, Update

DEFAULT_ACCOUNT = "default"


ROOT_CA = "kube-root-ca.crt"


def plan_namespace_defaults(namespace: Obj, account: Obj | None, root_ca: Obj | None, ca_pem: str) -> Plan:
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
