"""Builds the discovery documents, both legacy and aggregated, and `/version`."""

import platform
from collections.abc import Iterable

from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.apiserver.registry.served_resources import version_rank

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

#: Served but never stored: see `auth.reviews`. The key is (group, version, plural).
REVIEW_RESOURCES = {
    (group, "v1", f"{kind.lower()}s"): Resource(group, "v1", kind, f"{kind.lower()}s", namespaced)
    for group, kind, namespaced in (
        ("authentication.k8s.io", "SelfSubjectReview", False),
        ("authentication.k8s.io", "TokenReview", False),
        ("authorization.k8s.io", "SelfSubjectAccessReview", False),
        ("authorization.k8s.io", "SelfSubjectRulesReview", False),
        ("authorization.k8s.io", "SubjectAccessReview", False),
        ("authorization.k8s.io", "LocalSubjectAccessReview", True),
    )
}

#: A create is the same as a post to the pod's `binding` subresource.
BINDINGS = Resource("", "v1", "Binding", "bindings")

#: Measured on request, and never stored: see `resource_metrics`.
METRICS_RESOURCES = {
    ("metrics.k8s.io", "v1beta1", plural): Resource("metrics.k8s.io", "v1beta1", kind, plural, namespaced)
    for kind, plural, namespaced in (("NodeMetrics", "nodes", False), ("PodMetrics", "pods", True))
}

_ALL_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")
_EDIT, _CONNECT = ("get", "patch", "update"), ("create", "get")
_SUBRESOURCES: dict[str, tuple[tuple[str, ...], Obj]] = {  # its verbs, and its type if that differs
    "status": (_EDIT, {}),
    "scale": (_EDIT, {"group": "autoscaling", "version": "v1", "kind": "Scale"}),
    "resize": (_EDIT, {}),
    "ephemeralcontainers": (_EDIT, {}),
    "finalize": (("update",), {}),
    "binding": (("create",), {"kind": "Binding"}),
    "eviction": (("create",), {"group": "policy", "version": "v1", "kind": "Eviction"}),
    "token": (("create",), {"group": "authentication.k8s.io", "version": "v1", "kind": "TokenRequest"}),
    "proxy": (("create", "delete", "get", "patch", "update"), {}),
    "log": (("get",), {}),
    "exec": (_CONNECT, {"kind": "PodExecOptions"}),
    "attach": (_CONNECT, {"kind": "PodAttachOptions"}),
    "portforward": (_CONNECT, {"kind": "PodPortForwardOptions"}),
}

_Groups = dict[str, dict[str, list[Resource]]]


def verbs_of(resource: Resource, subresource: str = "") -> tuple[str, ...]:
    if subresource:
        return _SUBRESOURCES[subresource][0]
    if (resource.group, resource.version, resource.plural) in REVIEW_RESOURCES or resource is BINDINGS:
        return ("create",)
    if (resource.group, resource.version, resource.plural) in METRICS_RESOURCES:
        return ("get", "list")
    return (
        tuple(v for v in _ALL_VERBS if v != "deletecollection") if resource.id == "namespaces" else _ALL_VERBS
    )


def version() -> Obj:
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    return {
        "major": "1",
        "minor": "34",
        "gitVersion": "v1.34.0+covey",
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "1970-01-01T00:00:00Z",
        "goVersion": "",
        "compiler": f"python{platform.python_version()}",
        "platform": f"linux/{machine}",
    }


def document(served: Iterable[Resource], path: str, host: str) -> Obj | None:
    """The legacy discovery document at `path`, or None if there is none."""
    groups = _by_group_and_version(served)
    match path.strip("/").split("/"):
        case ["api"]:
            addresses = [{"clientCIDR": "0.0.0.0/0", "serverAddress": host}]
            return {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": addresses}
        case ["api", "v1"]:
            return _resource_list(groups[""]["v1"])
        case ["apis"]:
            listed = [_api_group(name, versions) for name, versions in groups.items() if name]
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": listed}
        case ["apis", name] if name and name in groups:
            return {"kind": "APIGroup", "apiVersion": "v1", **_api_group(name, groups[name])}
        case ["apis", name, wanted] if name and wanted in groups.get(name, ()):
            return _resource_list(groups[name][wanted])
    return None


def aggregated(served: Iterable[Resource], *, core: bool) -> Obj:
    """Aggregated discovery of /api or /apis, which saves kubectl a request for each group."""
    items = [
        {
            "metadata": {"name": name} if name else {},
            "versions": [
                {
                    "version": version,
                    "resources": list(map(_aggregated_resource, resources)),
                    "freshness": "Current",
                }
                for version, resources in versions.items()
            ],
        }
        for name, versions in _by_group_and_version(served).items()
        if core == (name == "")
    ]
    return {
        "kind": "APIGroupDiscoveryList",
        "apiVersion": "apidiscovery.k8s.io/v2",
        "metadata": {},
        "items": items,
    }


def _by_group_and_version(served: Iterable[Resource]) -> _Groups:
    groups: _Groups = {}
    for resource in (*REVIEW_RESOURCES.values(), BINDINGS, *served, *METRICS_RESOURCES.values()):
        groups.setdefault(resource.group, {}).setdefault(resource.version, []).append(resource)
    return {
        name: {v: sorted(versions[v], key=lambda r: r.plural) for v in sorted(versions, key=version_rank)}
        for name, versions in groups.items()
    }


def _api_group(name: str, versions: Iterable[str]) -> Obj:
    listed = [{"groupVersion": f"{name}/{version}", "version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def _short_names_and_categories(resource: Resource) -> Obj:
    aliases = {"shortNames": resource.short_names, "categories": resource.categories}
    return {field: names for field, names in aliases.items() if names}


def _resource_list(resources: list[Resource]) -> Obj:
    entries = []
    for resource in resources:
        common = {"singularName": "", "namespaced": resource.namespaced, "kind": resource.kind}
        own = {
            "singularName": resource.singular,
            "verbs": verbs_of(resource),
            **_short_names_and_categories(resource),
        }
        entries.append({"name": resource.plural, **common, **own})
        for name in sorted(resource.subresources):
            verbs, own_type = _SUBRESOURCES[name]
            entries.append({"name": f"{resource.plural}/{name}", **common, **own_type, "verbs": verbs})
    group_version = resources[0].api_version
    return {
        "kind": "APIResourceList",
        "apiVersion": "v1",
        "groupVersion": group_version,
        "resources": entries,
    }


def _aggregated_resource(resource: Resource) -> Obj:
    kind = {"group": resource.group, "version": resource.version, "kind": resource.kind}
    return {
        "resource": resource.plural,
        "responseKind": kind,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "singularResource": resource.singular,
        "verbs": verbs_of(resource),
        **_short_names_and_categories(resource),
        "subresources": [
            {
                "subresource": name,
                "responseKind": kind | _SUBRESOURCES[name][1],
                "verbs": _SUBRESOURCES[name][0],
            }
            for name in sorted(resource.subresources)
        ],
    }
