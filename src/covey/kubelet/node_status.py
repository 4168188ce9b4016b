"""Decides a virtual node's labels and status, like the setters in upstream's pkg/kubelet/nodestatus."""

from typing import NamedTuple

from covey.api.objects import Obj, condition_of, labels_of, name_of, set_condition, with_metadata
from covey.api.resources import NODES
from covey.api.well_known import GPU, HOST_GPUS, HOSTNAME, NODE_READY_CONDITION, ROUTER_IP
from covey.reconcile.actions import Plan, Update, set_status

# So large that a node which states no capacity never runs out.
_CAPACITY = {"cpu": "1M", "memory": "4Pi", "ephemeral-storage": "4Pi", "pods": "1M"}
_INFO = {
    **dict.fromkeys(("machineID", "systemUUID", "bootID", "kernelVersion", "kubeProxyVersion"), ""),
    "osImage": "covey",
    "operatingSystem": "linux",
    "kubeletVersion": "v1.34.0+covey",
    "containerRuntimeVersion": "covey://1",
}


class HostGpus(NamedTuple):
    usable: int
    message: str


def initial_node(node: Obj, architecture: str, now: float) -> Obj:
    """The node as `plan_node` would leave it, so that it can be registered in one write."""
    return {**_with_standard_labels(node, architecture), "status": _status(node, architecture, now, None)}


def plan_node(node: Obj, architecture: str, now: float, gpus: HostGpus | None = None) -> Plan:
    """Adds the standard labels, or else fills in the status. An existing Ready condition is left alone.

    Labels come first so that no pod is scheduled to a node that lacks them.
    """
    if labels_of(labelled := _with_standard_labels(node, architecture)) != labels_of(node):
        return Plan([Update(NODES, labelled)])
    return Plan(set_status(NODES, node, _status(node, architecture, now, gpus)))


def _with_standard_labels(node: Obj, architecture: str) -> Obj:
    standard = {HOSTNAME: name_of(node), "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture}
    if len(name_of(node)) > 63:  # too long for a label's value
        del standard[HOSTNAME]
    return with_metadata(node, labels={**standard, **labels_of(node)})


def _status(node: Obj, architecture: str, now: float, gpus: HostGpus | None) -> Obj:
    status = node.get("status") or {}
    capacity = {**_CAPACITY, **status.get("allocatable", {}), **status.get("capacity", {})}
    status = {**status, "capacity": capacity, "allocatable": capacity}
    if not status.get("addresses"):
        kinds = {"InternalIP": ROUTER_IP, "Hostname": name_of(node)}
        status["addresses"] = [{"type": kind, "address": address} for kind, address in kinds.items()]
    if not status.get("nodeInfo", {}).get("kubeletVersion"):
        status["nodeInfo"] = {**_INFO, "architecture": architecture}
    if condition_of(node, "Ready") is None:
        status["conditions"] = set_condition(status.get("conditions"), NODE_READY_CONDITION, now)
    if condition_of(node, HOST_GPUS) or (gpus and GPU not in capacity):
        status = _with_gpus(status, gpus, now)
    return status


def _with_gpus(status: Obj, gpus: HostGpus | None, now: float) -> Obj:
    """Every node offers all of the host's GPUs. The condition marks the amount as covey's, not the user's."""
    capacity = {name: amount for name, amount in status["capacity"].items() if name != GPU}
    if gpus is None:
        conditions = [each for each in status["conditions"] if each["type"] != HOST_GPUS]
    else:
        capacity[GPU] = str(gpus.usable)
        truth, reason = ("True", "Shared") if gpus.usable else ("False", "BrokenSpecification")
        condition = {"type": HOST_GPUS, "status": truth, "reason": reason, "message": gpus.message}
        conditions = set_condition(status["conditions"], condition, now)
    return {**status, "capacity": capacity, "allocatable": capacity, "conditions": conditions}
