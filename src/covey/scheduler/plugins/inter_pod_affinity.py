"""Pod affinity and pod anti-affinity: upstream's InterPodAffinity plugin."""

from covey.api.selectors import Selector
from covey.scheduler.cache import SchedulerCache
from covey.scheduler.node_constraints import NodeMatches
from covey.scheduler.node_info import NodeInfo, Rejections
from covey.scheduler.pod_info import PodInfo

AFFINITY = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
EXISTING_ANTI_AFFINITY = "node(s) didn't satisfy existing pods anti-affinity rules"
_WEIGHT = 2


def filter_by_affinity(
    pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache, _: NodeMatches
) -> Rejections:
    """Rejects nodes whose domain has no pod that matches all the required affinity terms.

    If no pod matches anywhere and the pod matches its own terms, it may go to any node that has the
    topology keys.
    """
    if not pod.affinity:
        return
    selector = Selector.of(each for term in pod.affinity for each in term.selector.requirements)
    namespaces = frozenset.intersection(*(frozenset(cache.namespaces_of(term)) for term in pod.affinity))
    joint = pod.affinity[0]._replace(selector=selector, namespaces=namespaces, namespace_selector=None)
    found = {
        term.topology_key: cache.matches_by_domain(joint._replace(topology_key=term.topology_key))
        for term in pod.affinity
    }
    is_first = not any(found.values()) and joint.matches(pod, cache.namespaces)
    rejected = {
        node.name
        for key, domains in found.items()
        for node in nodes
        if key not in node.labels or not (is_first or node.labels[key] in domains)
    }
    yield from ((name, AFFINITY) for name in rejected)


def filter_by_anti_affinity(
    pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache, _: NodeMatches
) -> Rejections:
    """Rejects nodes whose domain has a pod that matches one of this pod's anti-affinity terms."""
    if pod.anti_affinity:
        taken = [(term.topology_key, cache.matches_by_domain(term)) for term in pod.anti_affinity]
        yield from ((name, ANTI_AFFINITY) for name in _nodes_in_domains(taken, nodes))


def filter_by_existing_anti_affinity(
    pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache, _: NodeMatches
) -> Rejections:
    """Rejects nodes whose domain has a pod with an anti-affinity term that matches this pod."""
    taken: dict[str, dict[str, int]] = {}
    for term, by_node in cache.required_anti_affinity.matching(pod, cache.namespaces):
        cache.add_by_domain(taken.setdefault(term.topology_key, {}), term.topology_key, by_node)
    yield from ((name, EXISTING_ANTI_AFFINITY) for name in _nodes_in_domains(list(taken.items()), nodes))


def _nodes_in_domains(domains: list[tuple[str, dict[str, int]]], nodes: list[NodeInfo]) -> set[str]:
    return {node.name for key, values in domains for node in nodes if node.labels.get(key) in values}


def score(pod: PodInfo, nodes: list[NodeInfo], cache: SchedulerCache) -> list[float] | None:
    """Scores the nodes by preferred terms, or returns None if no term concerns the pod."""
    weights = _weights_by_domain(pod, cache)
    if not weights:
        return None
    raw = [0] * len(nodes)
    for key, domains in weights.items():
        raw = [
            total + domains.get(node.labels[key], 0) if key in node.labels else total
            for total, node in zip(raw, nodes, strict=True)
        ]
    least = min(raw)
    span = max(raw) - least or 1
    return [_WEIGHT * 100 * (value - least) / span for value in raw]


def _weights_by_domain(pod: PodInfo, cache: SchedulerCache) -> dict[str, dict[str, int]]:
    """Sums, by topology key and domain, the pod's preferred terms and other pods' terms that match it."""
    weights: dict[str, dict[str, int]] = {}
    for term, weight in pod.preferred_terms:
        domains = weights.setdefault(term.topology_key, {})
        for domain, count in cache.matches_by_domain(term).items():
            domains[domain] = domains.get(domain, 0) + weight * count
    for term, by_node in cache.weighted_affinity.matching(pod, cache.namespaces):
        cache.add_by_domain(weights.setdefault(term.topology_key, {}), term.topology_key, by_node)
    return weights
