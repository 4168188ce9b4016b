"""The ClusterRoles and bindings that every cluster starts with, as upstream's bootstrappolicy."""

from covey.api.objects import Key, Obj, with_metadata
from covey.api.resources import RBAC_GROUP
from covey.apiserver.auth.user import AUTHENTICATED, MASTERS

_READ = "get list watch"
_WRITE = "create delete deletecollection patch update"
_WORKLOADS = {
    "": "configmaps persistentvolumeclaims pods replicationcontrollers serviceaccounts services events",
    "apps": "daemonsets deployments deployments/scale replicasets replicasets/scale statefulsets "
    "statefulsets/scale",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "cronjobs jobs",
    "policy": "poddisruptionbudgets",
    "networking.k8s.io": "ingresses networkpolicies",
    "events.k8s.io": "events",
    "resource.k8s.io": "resourceclaims resourceclaimtemplates",
}
_READ_ONLY = {
    "": "endpoints limitranges namespaces namespaces/status persistentvolumeclaims/status pods/log "
    "pods/status replicationcontrollers/status resourcequotas resourcequotas/status services/status",
    "apps": "controllerrevisions daemonsets/status deployments/status replicasets/status statefulsets/status",
    "autoscaling": "horizontalpodautoscalers/status",
    "batch": "cronjobs/status jobs/status",
    "policy": "poddisruptionbudgets/status",
    "networking.k8s.io": "ingresses/status",
    "discovery.k8s.io": "endpointslices",
    "resource.k8s.io": "resourceclaims/status",
}
_EDITORS_ONLY = {"": "pods/attach pods/exec pods/portforward secrets", "coordination.k8s.io": "leases"}

AUTHENTICATION_CONFIG_MAP = Key("kube-system", "extension-apiserver-authentication")


def _rules(verbs: str, *tables: dict[str, str]) -> list[Obj]:
    return [
        {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split()}
        for table in tables
        for group, resources in table.items()
    ]


def _non_resource_rules(verb: str, paths: str) -> list[Obj]:
    return [{"verbs": [verb], "nonResourceURLs": paths.split()}]


def _object(kind: str, name: str, labels: dict[str, str], **fields: object) -> Obj:
    meta = {"name": name, "labels": {"kubernetes.io/bootstrapping": "rbac-defaults", **labels}}
    return {"apiVersion": f"{RBAC_GROUP}/v1", "kind": kind, "metadata": meta, **fields}


def _aggregate_to(role: str) -> dict[str, str]:
    return {f"{RBAC_GROUP}/aggregate-to-{role}": "true"}


def cluster_roles() -> list[Obj]:
    plain = {
        "cluster-admin": _rules("*", {"*": "*"}) + _non_resource_rules("*", "*"),
        "system:discovery": _non_resource_rules(
            "get", "/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/"
        ),
        "system:basic-user": _rules(
            "create",
            {"authorization.k8s.io": "selfsubjectaccessreviews selfsubjectrulesreviews"},
            {"authentication.k8s.io": "selfsubjectreviews"},
        ),
        "system:auth-delegator": _rules(
            "create",
            {"authentication.k8s.io": "tokenreviews", "authorization.k8s.io": "subjectaccessreviews"},
        ),
        "system:monitoring": _non_resource_rules("get", "/healthz /livez /metrics /readyz"),
    }
    aggregated_rules = {
        "view": _rules(_READ, _WORKLOADS, _READ_ONLY),
        "edit": _rules(_READ, _EDITORS_ONLY)
        + _rules(_WRITE, _WORKLOADS, _EDITORS_ONLY)
        + _rules("create", {"": "pods/eviction serviceaccounts/token"})
        + _rules("impersonate", {"": "serviceaccounts"}),
        "admin": _rules(f"{_READ} {_WRITE}", {RBAC_GROUP: "rolebindings roles"})
        + _rules("create", {"authorization.k8s.io": "localsubjectaccessreviews"}),
    }
    roles = [_object("ClusterRole", name, {}, rules=rules) for name, rules in plain.items()]
    for name, labels in (("view", _aggregate_to("edit")), ("edit", _aggregate_to("admin")), ("admin", {})):
        roles.append(
            _object(
                "ClusterRole",
                f"system:aggregate-to-{name}",
                _aggregate_to(name),
                rules=aggregated_rules[name],
            )
        )
        aggregation = {"clusterRoleSelectors": [{"matchLabels": _aggregate_to(name)}]}
        roles.append(_object("ClusterRole", name, labels, aggregationRule=aggregation))
    return roles


def authentication_reader() -> Obj:
    """The Role that an extension API server is bound to."""
    rule = _rules(_READ, {"": "configmaps"})[0] | {"resourceNames": [AUTHENTICATION_CONFIG_MAP.name]}
    role = _object("Role", f"{AUTHENTICATION_CONFIG_MAP.name}-reader", {}, rules=[rule])
    return with_metadata(role, namespace=AUTHENTICATION_CONFIG_MAP.namespace)


def cluster_role_bindings() -> list[Obj]:
    granted = {
        "cluster-admin": MASTERS,
        "system:discovery": AUTHENTICATED,
        "system:basic-user": AUTHENTICATED,
    }
    return [
        _object(
            "ClusterRoleBinding",
            role,
            {},
            subjects=[{"kind": "Group", "apiGroup": RBAC_GROUP, "name": group}],
            roleRef={"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": role},
        )
        for role, group in granted.items()
    ]
