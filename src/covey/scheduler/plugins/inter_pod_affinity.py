"""What rules a node out, given the pods already placed. Reasons are worded as upstream words them."""

from collections.abc import Iterator
from math import inf

from covey.api.selectors import Selector
from covey.scheduler.cache import Ledger
from covey.scheduler.node_info import Node, Survey
from covey.scheduler.pod_info import Pod, Spread

SPREAD = "node(s) didn't match pod topology spread constraints"
AFFINITY = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
REPELLED = "node(s) didn't satisfy existing pods anti-affinity rules"

#: A virtual node has no end of these unless it is given a capacity. Of anything else it has none.
_UNLIMITED = frozenset({"cpu", "memory", "ephemeral-storage"})

Objections = Iterator[tuple[str, str]]  # (node, reason)


def _ports(pod: Pod, nodes: list[Node], ledger: Ledger, _: Survey) -> Objections:
    if pod.ports:
        taken = {node for node, port in ledger.ports if any(map(port.clashes, pod.ports))}
        for node in nodes:
            if node.name in taken:
                yield node.name, "node(s) didn't have free ports for the requested pod ports"


def _resources(pod: Pod, nodes: list[Node], ledger: Ledger, _: Survey) -> Objections:
    for node in nodes:
        if "pods" in node.allocatable and ledger.load.get(node.name, 0) >= node.allocatable["pods"] // 1000:
            yield node.name, "Too many pods"
    for resource, amount in pod.requests:
        used, default = ledger.used.get(resource, {}), inf if resource in _UNLIMITED else 0
        for node in nodes:
            if used.get(node.name, 0) + amount > node.allocatable.get(resource, default):
                yield node.name, f"Insufficient {resource}"


def spread_counts(pod: Pod, spread: Spread, ledger: Ledger, survey: Survey) -> dict[str, int]:
    """Matching pods in every domain that takes part, the empty ones included."""
    key, by_node = spread.term.topology_key, ledger.census.count(spread.term.selector, pod.namespace)
    keys = {other.term.topology_key for other in pod.spreads if other.required == spread.required}
    counts: dict[str, int] = {}
    for name, node in ledger.nodes.items():
        if (
            node.labels.keys() >= keys
            and (not spread.honours_affinity or name in survey.selected)
            and (not spread.honours_taints or name in survey.tolerated)
        ):
            counts[node.labels[key]] = counts.get(node.labels[key], 0) + by_node.get(name, 0)
    return counts


def _spread(pod: Pod, nodes: list[Node], ledger: Ledger, survey: Survey) -> Objections:
    refused: dict[str, str] = {}
    for spread in pod.spreads:
        if not spread.required:
            continue
        counts = spread_counts(pod, spread, ledger, survey)
        fewest = min(counts.values()) if len(counts) >= spread.min_domains else 0
        most = fewest + spread.max_skew - spread.term.selector.matches(pod.labels)
        for node in nodes:
            if (domain := node.labels.get(spread.term.topology_key)) is None:
                refused.setdefault(node.name, f"{SPREAD} (missing required label)")
            elif counts.get(domain, 0) > most:
                refused.setdefault(node.name, SPREAD)
    return iter(refused.items())


def _affinity(pod: Pod, nodes: list[Node], ledger: Ledger, _: Survey) -> Objections:
    """A neighbour must match every term. The first pod of a group that wants its own kind goes anywhere."""
    if not pod.affinity:
        return
    selector = Selector.of(each for term in pod.affinity for each in term.selector.requirements)
    namespaces = frozenset.intersection(*(frozenset(ledger.namespaces_of(term)) for term in pod.affinity))
    joint = pod.affinity[0]._replace(selector=selector, namespaces=namespaces, namespace_selector=None)
    found = {
        term.topology_key: ledger.matches_by_domain(joint._replace(topology_key=term.topology_key))
        for term in pod.affinity
    }
    is_first = not any(found.values()) and joint.matches(pod, ledger.namespaces)
    refused = {
        node.name
        for key, domains in found.items()
        for node in nodes
        if key not in node.labels or not (is_first or node.labels[key] in domains)
    }
    yield from ((name, AFFINITY) for name in refused)


def _anti_affinity(pod: Pod, nodes: list[Node], ledger: Ledger, _: Survey) -> Objections:
    if pod.anti_affinity:
        taken = [(term.topology_key, ledger.matches_by_domain(term)) for term in pod.anti_affinity]
        yield from ((name, ANTI_AFFINITY) for name in _within(taken, nodes))


def _repulsion(pod: Pod, nodes: list[Node], ledger: Ledger, _: Survey) -> Objections:
    taken: dict[str, dict[str, int]] = {}
    for term, by_node in ledger.repulsions.matching(pod, ledger.namespaces):
        ledger.add_by_domain(taken.setdefault(term.topology_key, {}), term.topology_key, by_node)
    yield from ((name, REPELLED) for name in _within(list(taken.items()), nodes))


def _within(domains: list[tuple[str, dict[str, int]]], nodes: list[Node]) -> set[str]:
    return {node.name for key, values in domains for node in nodes if node.labels.get(key) in values}


#: In upstream's order, since a node is reported under the first filter that refuses it.
FILTERS = (_ports, _resources, _spread, _affinity, _anti_affinity, _repulsion)
