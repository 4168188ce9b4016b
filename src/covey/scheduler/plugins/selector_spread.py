"""Breaks ties by spreading the pods of one controller, as upstream's former SelectorSpread plugin did."""

from covey.api.selectors import Op, Requirement, Selector
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.pod_info import NOT_TERMINATING, OWNER, PodInfo


def least_crowded(pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache) -> NodeInfo:
    """Picks the zone, then the node, with the fewest pods of the same controller.

    Remaining ties go to the node with the fewest pods of any kind, and then to the first by name.
    """
    pods_per_node = cache.pods_per_node
    if OWNER not in pod.labels:
        return min(nodes, key=lambda node: pods_per_node.get(node.name, 0))
    siblings = Selector((Requirement(OWNER, Op.IN, (pod.labels[OWNER],)), NOT_TERMINATING))
    by_node = cache.pod_counts.count(siblings, pod.namespace)
    by_zone: dict[str, int] = {}
    for name, count in by_node.items():
        if node := cache.nodes.get(name):
            by_zone[node.zone] = by_zone.get(node.zone, 0) + count
    return min(
        nodes, key=lambda n: (by_zone.get(n.zone, 0), by_node.get(n.name, 0), pods_per_node.get(n.name, 0))
    )
