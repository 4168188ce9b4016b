"""Lists the filter and score plugins and runs them, as upstream's scheduling framework does."""

from collections.abc import Mapping

from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_constraints import NodeMatches
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.plugins import (
    inter_pod_affinity,
    node_affinity,
    node_ports,
    node_resources,
    pod_topology_spread,
    taint_toleration,
)
from covey.scheduler.plugins.volume_binding import VolumeBinding
from covey.scheduler.pod_info import PodInfo

# In upstream's order, since a node is reported under the first filter that rejects it.
# Taints and node affinity have already been checked, in `node_constraints`.
_FILTERS = (
    node_ports.filter_nodes,
    node_resources.filter_nodes,
    pod_topology_spread.filter_nodes,
    inter_pod_affinity.filter_by_affinity,
    inter_pod_affinity.filter_by_anti_affinity,
    inter_pod_affinity.filter_by_existing_anti_affinity,
)


def run_filters(
    pod: PodInfo,
    nodes: list[NodeInfo],
    cache: SchedulerCache,
    node_matches: NodeMatches,
    volumes: VolumeBinding | None,
) -> tuple[list[NodeInfo], list[str]]:
    """Returns the nodes that pass every filter, and the reasons why the others do not."""
    reasons: list[str] = []
    if volumes and (rejected := dict(volumes.filter_nodes(nodes))):
        reasons += rejected.values()
        nodes = [node for node in nodes if node.name not in rejected]
    for filter_nodes in _FILTERS:
        if nodes and (rejections := list(filter_nodes(pod, nodes, cache, node_matches))):
            rejected = dict(rejections)
            reasons += [reason for _, reason in rejections]
            nodes = [node for node in nodes if node.name not in rejected]
    return nodes, reasons


def top_scoring(
    pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache, node_matches: NodeMatches
) -> list[NodeInfo]:
    """Returns the nodes with the highest total. A plugin gives 0 to 100, times upstream's weight for it."""
    by_plugin = (
        _normalize(-taint_toleration.WEIGHT, node_matches.taint_penalties, nodes),
        _normalize(node_affinity.WEIGHT, node_matches.affinity_weights, nodes),
        pod_topology_spread.score(pod, nodes, cache, node_matches),
        inter_pod_affinity.score(pod, nodes, cache),
    )
    if not any(by_plugin):
        return nodes
    totals = list(map(sum, zip(*filter(None, by_plugin), strict=True)))
    top = max(totals)
    return [node for node, total in zip(nodes, totals, strict=True) if total == top]


def has_preferences(pod: PodInfo, cache: SchedulerCache, node_matches: NodeMatches) -> bool:
    """Whether any plugin in `top_scoring` may tell the nodes apart."""
    return bool(
        node_matches.taint_penalties
        or node_matches.affinity_weights
        or pod.spread_constraints
        or pod.preferred_terms
        or any(cache.weighted_affinity.matching(pod, cache.namespaces))
    )


def _normalize(weight: int, by_node: Mapping[str, int], nodes: list[NodeInfo]) -> list[float] | None:
    if not by_node:
        return None
    raw = [by_node.get(node.name, 0) for node in nodes]
    most = max(raw) or 1
    return [weight * 100 * value / most for value in raw]
