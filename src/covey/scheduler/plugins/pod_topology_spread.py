"""`topologySpreadConstraints`: upstream's PodTopologySpread plugin."""

from math import log

from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_constraints import NodeMatches
from covey.scheduler.node_info import NodeInfo, Rejections
from covey.scheduler.pod_info import PodInfo, SpreadConstraint

SPREAD = "node(s) didn't match pod topology spread constraints"
_WEIGHT = 2


def _counts_by_domain(
    pod: PodInfo, spread: SpreadConstraint, cache: SchedulerCache, node_matches: NodeMatches
) -> dict[str, int]:
    """Counts the matching pods in every eligible domain, including the empty ones."""
    key, by_node = spread.term.topology_key, cache.pod_counts.count(spread.term.selector, pod.namespace)
    keys = {other.term.topology_key for other in pod.spread_constraints if other.required == spread.required}
    counts: dict[str, int] = {}
    for name, node in cache.nodes.items():
        if (
            node.labels.keys() >= keys
            and (not spread.honours_affinity or name in node_matches.selected)
            and (not spread.honours_taints or name in node_matches.tolerated)
        ):
            counts[node.labels[key]] = counts.get(node.labels[key], 0) + by_node.get(name, 0)
    return counts


def filter_nodes(
    pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache, node_matches: NodeMatches
) -> Rejections:
    rejected: dict[str, str] = {}
    for spread in pod.spread_constraints:
        if not spread.required:
            continue
        counts = _counts_by_domain(pod, spread, cache, node_matches)
        fewest = min(counts.values()) if len(counts) >= spread.min_domains else 0
        most = fewest + spread.max_skew - spread.term.selector.matches(pod.labels)
        for node in nodes:
            if (domain := node.labels.get(spread.term.topology_key)) is None:
                rejected.setdefault(node.name, f"{SPREAD} (missing required label)")
            elif counts.get(domain, 0) > most:
                rejected.setdefault(node.name, SPREAD)
    return iter(rejected.items())


def score(
    pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache, node_matches: NodeMatches
) -> list[float] | None:
    """Scores by the ScheduleAnyway constraints, if any. A node that lacks a topology key scores 0."""
    spread_constraints = [spread for spread in pod.spread_constraints if not spread.required]
    if not spread_constraints:
        return None
    keys = {spread.term.topology_key for spread in spread_constraints}
    labelled = [node for node in nodes if node.labels.keys() >= keys]
    crowding = dict.fromkeys((node.name for node in labelled), 0.0)
    for spread in spread_constraints:
        key, counts = spread.term.topology_key, _counts_by_domain(pod, spread, cache, node_matches)
        weight = log(len({node.labels[key] for node in labelled}) + 2)
        for node in labelled:
            crowding[node.name] += counts.get(node.labels[key], 0) * weight + spread.max_skew - 1
    least, most = min(crowding.values(), default=0), max(crowding.values(), default=0) or 1
    return [_WEIGHT * 100 * (most + least - crowding.get(n.name, most + least)) / most for n in nodes]
