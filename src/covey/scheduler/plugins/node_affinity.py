"""`nodeSelector` and node affinity: upstream's NodeAffinity plugin."""

from covey.api.node_affinity import NodeAffinity
from covey.scheduler.node_info import NodeInfo

WEIGHT = 2


def rejection(affinity: NodeAffinity, node: NodeInfo) -> str | None:
    return None if affinity.matches(node) else "node(s) didn't match Pod's node affinity/selector"
