"""Creates the objects that every cluster has, as kube-apiserver's post-start hooks do: the system namespaces,
the `kubernetes` Service, the default RBAC roles and the preinstalled CRDs.

They skip admission, which keeps starts quick."""

import time
import uuid
from functools import partial

from covey.api.crds import preinstalled_crds
from covey.api.objects import Obj, is_terminating, key_of, name_of
from covey.api.resources import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    CRDS,
    ENDPOINT_SLICES,
    ENDPOINTS,
    NAMESPACES,
    ROLES,
    SERVICES,
    Resource,
)
from covey.api.selectors import EVERYTHING
from covey.api.well_known import API_IP, SERVICE_NAME
from covey.apiserver.auth import default_roles
from covey.apiserver.auth.rbac import aggregated_rules
from covey.apiserver.registry import crd_status, strategy
from covey.apiserver.registry.registry import Registry
from covey.apiserver.registry.service_allocator import API_SERVICE

_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
_API_SERVICE: Obj = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {**API_SERVICE._asdict(), "labels": {"component": "apiserver", "provider": "kubernetes"}},
    "spec": {
        "ports": [{"name": "https", "protocol": "TCP", "port": 443, "targetPort": 443}],
        "clusterIP": API_IP,
        "clusterIPs": [API_IP],
        "type": "ClusterIP",
        "sessionAffinity": "None",
        "ipFamilies": ["IPv4"],
        "ipFamilyPolicy": "SingleStack",
        "internalTrafficPolicy": "Cluster",
    },
}
_API_PORTS = [{"name": "https", "protocol": "TCP", "port": 443}]
#: The API listens on its cluster IP, which is thus its own endpoint.
_API_ENDPOINTS: Obj = {
    "apiVersion": ENDPOINTS.api_version,
    "kind": ENDPOINTS.kind,
    "metadata": {**API_SERVICE._asdict(), "labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}},
    "subsets": [{"addresses": [{"ip": API_IP}], "ports": _API_PORTS}],
}
_API_SLICE: Obj = {
    "apiVersion": ENDPOINT_SLICES.api_version,
    "kind": ENDPOINT_SLICES.kind,
    "metadata": {**API_SERVICE._asdict(), "labels": {SERVICE_NAME: API_SERVICE.name}},
    "addressType": "IPv4",
    "endpoints": [{"addresses": [API_IP], "conditions": {"ready": True}}],
    "ports": _API_PORTS,
}


def bootstrap(registry: Registry) -> None:
    for name in _NAMESPACES:
        _ensure(registry, NAMESPACES, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    for resource, wanted in (
        (SERVICES, _API_SERVICE),
        (ENDPOINTS, _API_ENDPOINTS),
        (ENDPOINT_SLICES, _API_SLICE),
    ):
        _ensure(registry, resource, wanted)
        registry.after_write[resource.id] = partial(_ensure, resource=resource, wanted=wanted)
    for role in default_roles.cluster_roles():
        _ensure(registry, CLUSTER_ROLES, role, "rules")
    _ensure(registry, ROLES, default_roles.authentication_reader(), "rules")
    _aggregate_roles(registry)
    registry.after_write[CLUSTER_ROLES.id] = _aggregate_roles
    for binding in default_roles.cluster_role_bindings():
        _ensure(registry, CLUSTER_ROLE_BINDINGS, binding)
    for crd in preinstalled_crds():
        _ensure(registry, CRDS, crd, "spec")
    for crd in registry.store.latest_in(CRDS.id, EVERYTHING):
        if is_terminating(crd):
            remaining = registry.store.latest_in(name_of(crd), EVERYTHING)
            registry.delete_custom_objects(name_of(crd), map(key_of, remaining))


def _aggregate_roles(registry: Registry) -> None:
    """Fill in the rules of aggregated ClusterRoles, as upstream's clusterroleaggregation controller does."""
    roles = registry.store.latest_in(CLUSTER_ROLES.id, EVERYTHING)
    for role in roles:
        if "aggregationRule" in role and (rules := aggregated_rules(role, roles)) != (
            role.get("rules") or []
        ):
            registry.store.put(CLUSTER_ROLES.id, {**role, "rules": rules})


def _ensure(registry: Registry, resource: Resource, wanted: Obj, reconciled_field: str = "") -> None:
    """Create the object if it is missing. Otherwise set its `reconciled_field` to the wanted value."""
    old, now = registry.find(resource, key_of(wanted)), time.time()
    if old is None:
        new = strategy.before_create(resource, wanted, str(uuid.uuid4()), now)
    elif reconciled_field in wanted:
        new = strategy.with_generation(resource, old, {**old, reconciled_field: wanted[reconciled_field]})
    else:
        return
    if resource is CRDS:
        new = crd_status.with_status(new, registry.served_resources.served(), now)
    registry.save(resource, old, new)
