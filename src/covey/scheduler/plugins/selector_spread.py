"""Breaks ties by spreading the pods of one controller, as upstream's former SelectorSpread plugin did."""

from collections.abc import Mapping

from covey.api.selectors import Op, Requirement, Selector
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_constraints import NodeConstraints
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.pod_info import NOT_TERMINATING, OWNER, PodInfo

#: Controllers with pods on no more nodes than this share a ranking, in which those nodes are passed over.
_FEW_NODES = 64


def least_crowded(pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache) -> NodeInfo:
    """Picks the zone, then the node, with the fewest pods of the same controller.

    Remaining ties go to the node with the fewest pods of any kind, and then to the first by name.
    """
    by_node = _siblings_by_node(pod, cache)
    by_zone: dict[str, int] = {}
    for name, count in by_node.items():
        if node := cache.nodes.get(name):
            by_zone[node.zone] = by_zone.get(node.zone, 0) + count
    return _least(nodes, by_zone, by_node, cache.pods_per_node)


def least_crowded_feasible(pod: PodInfo, constraints: NodeConstraints, cache: SchedulerCache) -> NodeInfo:
    """Picks what `least_crowded` would among all the nodes that meet `constraints`, without a scan."""
    by_node = _siblings_by_node(pod, cache)
    if len(by_node) <= _FEW_NODES:
        return least_crowded(pod, cache.ranking(constraints, "", {}).shortlist(by_node), cache)
    ranking = cache.ranking(constraints, f"{pod.namespace}/{pod.labels[OWNER]}", by_node)
    return _least(ranking.shortlist({}), ranking.siblings_by_zone, by_node, cache.pods_per_node)


def _siblings_by_node(pod: PodInfo, cache: SchedulerCache) -> Mapping[str, int]:
    if OWNER not in pod.labels:
        return {}
    siblings = Selector((Requirement(OWNER, Op.IN, (pod.labels[OWNER],)), NOT_TERMINATING))
    return cache.pod_counts.count(siblings, pod.namespace)


def _least(
    nodes: list[NodeInfo], by_zone: Mapping[str, int], by_node: Mapping[str, int], pods: Mapping[str, int]
) -> NodeInfo:
    return min(nodes, key=lambda n: (by_zone.get(n.zone, 0), by_node.get(n.name, 0), pods.get(n.name, 0)))
