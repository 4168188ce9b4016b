"""A pod's PersistentVolumeClaims: upstream's VolumeRestrictions plugin, and the node that last used each."""

from collections.abc import Mapping

from covey.api.objects import Key, Obj, annotations_of, dig, is_terminating
from covey.api.volumes import is_for_one_node
from covey.api.well_known import SELECTED_NODE
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.pod_info import PodInfo

CLAIM_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)

#: A pod's claims by name. One that does not exist is None.
Claims = Mapping[str, Obj | None]


def unusable_claim(claims: Claims) -> str | None:
    """Describes the first claim that is missing or terminating."""
    for name, claim in claims.items():
        if claim is None or is_terminating(claim):
            state = "not found" if claim is None else "is being deleted"
            return f'persistentvolumeclaim "{name}" {state}'
    return None


def has_claim_in_use(pod: PodInfo, claims: Claims, cache: SchedulerCache) -> bool:
    """Whether another pod already uses one of the ReadWriteOncePod claims."""
    return any(
        Key(pod.namespace, name) in cache.claim_users
        and "ReadWriteOncePod" in dig(claim, "spec", "accessModes", default=())
        for name, claim in claims.items()
    )


def prefer_selected_nodes(claims: Claims, nodes: list[NodeInfo]) -> list[NodeInfo]:
    """Narrows the nodes to those where a claim was last used, if there are any among them."""
    if selected := _selected_nodes(claims):
        return [node for node in nodes if node.name in selected] or nodes
    return nodes


def _selected_nodes(claims: Claims) -> set[str]:
    return {
        annotations_of(claim).get(SELECTED_NODE, "")
        for claim in claims.values()
        if claim and is_for_one_node(claim)
    }
