"""Taints and cordoned nodes: upstream's TaintToleration and NodeUnschedulable plugins."""

from covey.api.taints import Taint, Toleration, untolerated
from covey.scheduler.node_info import NodeInfo

WEIGHT = 3
_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


def tolerates(tolerations: tuple[Toleration, ...], node: NodeInfo) -> bool:
    return not untolerated(node.hard_taints, tolerations)


def rejection(tolerations: tuple[Toleration, ...], node: NodeInfo) -> str | None:
    if node.cordoned and untolerated([_CORDON], tolerations):
        return "node(s) were unschedulable"
    return None if tolerates(tolerations, node) else "node(s) had untolerated taint(s)"


def penalty(tolerations: tuple[Toleration, ...], node: NodeInfo) -> int:
    """Counts the node's PreferNoSchedule taints that are not tolerated."""
    return len(untolerated(node.soft_taints, tolerations))
