"""The columns that `kubectl get` prints for the Node kind."""

from covey.api.columns import (
    AGE,
    NAME,
    NONE,
    UNKNOWN,
    Column,
    computed_column,
    field_column,
    join_commas,
    list_at,
)
from covey.api.objects import Obj, condition_of, dig, labels_of

_ROLE = "node-role.kubernetes.io/"


def _node_status(node: Obj) -> str:
    ready = condition_of(node, "Ready")
    status = "Unknown" if ready is None else "Ready" if ready.get("status") == "True" else "NotReady"
    return f"{status},SchedulingDisabled" if dig(node, "spec", "unschedulable") else status


def _node_roles(node: Obj) -> str:
    labels = labels_of(node)
    roles = {key.removeprefix(_ROLE) for key in labels if key.startswith(_ROLE)}
    return join_commas(sorted((roles | {labels.get("kubernetes.io/role", "")}) - {""}))


def _node_address(node: Obj, kind: str) -> str:
    addresses = list_at(node, "status", "addresses")
    return next((entry.get("address", "") for entry in addresses if entry.get("type") == kind), NONE)


def _node_info(name: str, field: str) -> Column:
    return computed_column(name, lambda node: dig(node, "status", "nodeInfo", field) or UNKNOWN).wide()


COLUMNS = [
    NAME,
    computed_column("Status", _node_status),
    computed_column("Roles", _node_roles),
    AGE,
    field_column("Version", "status.nodeInfo.kubeletVersion"),
    computed_column("Internal-IP", lambda node: _node_address(node, "InternalIP")).wide(),
    computed_column("External-IP", lambda node: _node_address(node, "ExternalIP")).wide(),
    _node_info("OS-Image", "osImage"),
    _node_info("Kernel-Version", "kernelVersion"),
    _node_info("Container-Runtime", "containerRuntimeVersion"),
]
