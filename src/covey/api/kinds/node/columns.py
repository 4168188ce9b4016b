"""Rows of nodes, events, configuration and access control."""

from typing import Any

from covey.api.columns import AGE, NAME, NONE, UNKNOWN, Column, age, computed, joined, listed, plain
from covey.api.objects import Obj, condition_of, dig, labels_of

_ROLE = "node-role.kubernetes.io/"


def _node_status(node: Obj) -> str:
    ready = condition_of(node, "Ready")
    status = "Unknown" if ready is None else "Ready" if ready.get("status") == "True" else "NotReady"
    return f"{status},SchedulingDisabled" if dig(node, "spec", "unschedulable") else status


def _node_roles(node: Obj) -> str:
    labels = labels_of(node)
    roles = {key.removeprefix(_ROLE) for key in labels if key.startswith(_ROLE)}
    return joined(sorted((roles | {labels.get("kubernetes.io/role", "")}) - {""}))


def _node_address(node: Obj, kind: str) -> str:
    addresses = listed(node, "status", "addresses")
    return next((entry.get("address", "") for entry in addresses if entry.get("type") == kind), NONE)


def _node_info(name: str, field: str) -> Column:
    return computed(name, lambda node: dig(node, "status", "nodeInfo", field) or UNKNOWN).wide()


def _first(event: Obj, *paths: str) -> Any:
    """Events have older and newer fields for the same fact."""
    return next(filter(None, (dig(event, *path.split(".")) for path in paths)), "")


_FIRST_SEEN = ("firstTimestamp", "eventTime")
_LAST_SEEN = ("series.lastObservedTime", "lastTimestamp", *_FIRST_SEEN)


def _event_object(event: Obj) -> str:
    about = event.get("involvedObject", {})
    return "/".join(filter(None, (about.get("kind", "").lower(), about.get("name"))))


def _event_source(event: Obj) -> str:
    who = _first(event, "source.component", "reportingComponent")
    where = _first(event, "source.host", "reportingInstance")
    return f"{who}, {where}" if where else str(who)


def _count(name: str, *fields: str) -> Column:
    return computed(name, lambda obj: sum(len(obj.get(field, ())) for field in fields), "integer")


def _subjects(name: str, kind: str) -> Column:
    def spell(subject: Obj) -> str:
        scope = f"{subject.get('namespace', '')}/" if kind == "ServiceAccount" else ""
        return f"{scope}{subject.get('name', '')}"

    def cell(binding: Obj) -> str:
        return ", ".join(
            spell(subject) for subject in listed(binding, "subjects") if subject.get("kind") == kind
        )

    return computed(name, cell).wide()


def _quota(quota: Obj, *, limits: bool) -> str:
    hard, used = dig(quota, "status", "hard", default={}), dig(quota, "status", "used", default={})
    names = (name for name in sorted(hard) if name.startswith("limits.") == limits)
    return ", ".join(f"{name}: {used.get(name, '0')}/{hard[name]}" for name in names)


_BINDING = [
    NAME,
    computed("Role", lambda obj: f"{dig(obj, 'roleRef', 'kind')}/{dig(obj, 'roleRef', 'name')}"),
    AGE,
    _subjects("Users", "User"),
    _subjects("Groups", "Group"),
    _subjects("ServiceAccounts", "ServiceAccount"),
]
_WEBHOOKS = [NAME, _count("Webhooks", "webhooks"), AGE]
COLUMNS = {
    "Namespace": [NAME, plain("Status", "status.phase"), AGE],
    "Node": [
        NAME,
        computed("Status", _node_status),
        computed("Roles", _node_roles),
        AGE,
        plain("Version", "status.nodeInfo.kubeletVersion"),
        computed("Internal-IP", lambda node: _node_address(node, "InternalIP")).wide(),
        computed("External-IP", lambda node: _node_address(node, "ExternalIP")).wide(),
        _node_info("OS-Image", "osImage"),
        _node_info("Kernel-Version", "kernelVersion"),
        _node_info("Container-Runtime", "containerRuntimeVersion"),
    ],
    "Event": [
        Column("Last Seen", lambda event, now: age(_first(event, *_LAST_SEEN), now)),
        plain("Type", "type"),
        plain("Reason", "reason"),
        computed("Object", _event_object),
        plain("Subobject", "involvedObject.fieldPath").wide(),
        computed("Source", _event_source).wide(),
        computed("Message", lambda event: event.get("message", "").strip()),
        Column("First Seen", lambda event, now: age(_first(event, *_FIRST_SEEN), now)).wide(),
        computed("Count", lambda event: _first(event, "series.count", "count") or 1).wide(),
        NAME.wide(),
    ],
    "ConfigMap": [NAME, _count("Data", "data", "binaryData"), AGE],
    "Secret": [NAME, plain("Type", "type"), _count("Data", "data"), AGE],
    "ServiceAccount": [NAME, _count("Secrets", "secrets"), AGE],
    "Lease": [NAME, plain("Holder", "spec.holderIdentity"), AGE],
    "RoleBinding": _BINDING,
    "ClusterRoleBinding": _BINDING,
    "ResourceQuota": [
        NAME,
        computed("Request", lambda quota: _quota(quota, limits=False)),
        computed("Limit", lambda quota: _quota(quota, limits=True)),
        AGE,
    ],
    "RuntimeClass": [NAME, plain("Handler", "handler"), AGE],
    "PriorityClass": [
        NAME,
        plain("Value", "value", 0),
        plain("Global-Default", "globalDefault", False),
        AGE,
        plain("PreemptionPolicy", "preemptionPolicy"),
    ],
    "MutatingWebhookConfiguration": _WEBHOOKS,
    "ValidatingWebhookConfiguration": _WEBHOOKS,
}
