"""Which of the nodes that fit is best."""

from collections.abc import Iterator
from math import log

from covey.api.selectors import Op, Requirement, Selector
from covey.scheduler.cache import Ledger
from covey.scheduler.node_info import Node, Survey
from covey.scheduler.plugins.inter_pod_affinity import spread_counts
from covey.scheduler.pod_info import OWNER, STAYING, Pod

# Upstream's weights. Each is multiplied by a score from 0 to 100.
_TAINTS, _NODE_AFFINITY, _SPREAD, _POD_AFFINITY = 3, 2, 2, 2


def best_node(pod: Pod, nodes: list[Node], ledger: Ledger, survey: Survey) -> Node:
    """What the pod prefers comes first. Ties go to the zone, then the node, with the fewest pods of the
    same controller; then to the node with the fewest pods; then to the first by name."""
    if scores := list(_scores(pod, nodes, ledger, survey)):
        totals = list(map(sum, zip(*scores, strict=True)))
        top = max(totals)
        nodes = [node for node, total in zip(nodes, totals, strict=True) if total == top]
    load = ledger.load
    if OWNER not in pod.labels:
        return min(nodes, key=lambda node: load.get(node.name, 0))
    siblings = Selector((Requirement(OWNER, Op.IN, (pod.labels[OWNER],)), STAYING))
    by_node = ledger.census.count(siblings, pod.namespace)
    by_zone: dict[str, int] = {}
    for name, count in by_node.items():
        if node := ledger.nodes.get(name):
            by_zone[node.zone] = by_zone.get(node.zone, 0) + count
    return min(nodes, key=lambda n: (by_zone.get(n.zone, 0), by_node.get(n.name, 0), load.get(n.name, 0)))


def _scores(pod: Pod, nodes: list[Node], ledger: Ledger, survey: Survey) -> Iterator[list[float]]:
    for weight, by_name in ((-_TAINTS, survey.deterrence), (_NODE_AFFINITY, survey.attraction)):
        if by_name:
            raw = [by_name.get(node.name, 0) for node in nodes]
            most = max(raw) or 1
            yield [weight * 100 * value / most for value in raw]
    if not all(spread.required for spread in pod.spreads):
        yield _spread_scores(pod, nodes, ledger, survey)
    if pulls := _pulls(pod, ledger):
        raw = [0] * len(nodes)
        for key, domains in pulls.items():
            raw = [
                total + domains.get(node.labels[key], 0) if key in node.labels else total
                for total, node in zip(raw, nodes, strict=True)
            ]
        least = min(raw)
        span = max(raw) - least or 1
        yield [_POD_AFFINITY * 100 * (value - least) / span for value in raw]


def _pulls(pod: Pod, ledger: Ledger) -> dict[str, dict[str, int]]:
    """Weights by topology key and domain: the pod's own preferences, and those of others about it."""
    pulls: dict[str, dict[str, int]] = {}
    for term, weight in pod.preferences:
        domains = pulls.setdefault(term.topology_key, {})
        for domain, count in ledger.matches_by_domain(term).items():
            domains[domain] = domains.get(domain, 0) + weight * count
    for term, by_node in ledger.leanings.matching(pod, ledger.namespaces):
        ledger.add_by_domain(pulls.setdefault(term.topology_key, {}), term.topology_key, by_node)
    return pulls


def _spread_scores(pod: Pod, nodes: list[Node], ledger: Ledger, survey: Survey) -> list[float]:
    """A node that lacks one of the topology keys scores nothing."""
    spreads = [spread for spread in pod.spreads if not spread.required]
    keys = {spread.term.topology_key for spread in spreads}
    labelled = [node for node in nodes if node.labels.keys() >= keys]
    crowding = dict.fromkeys((node.name for node in labelled), 0.0)
    for spread in spreads:
        key, counts = spread.term.topology_key, spread_counts(pod, spread, ledger, survey)
        weight = log(len({node.labels[key] for node in labelled}) + 2)
        for node in labelled:
            crowding[node.name] += counts.get(node.labels[key], 0) * weight + spread.max_skew - 1
    least, most = min(crowding.values(), default=0), max(crowding.values(), default=0) or 1
    return [_SPREAD * 100 * (most + least - crowding.get(n.name, most + least)) / most for n in nodes]
