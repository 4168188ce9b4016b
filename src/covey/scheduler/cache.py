"""The nodes, and running totals of what has been placed on them."""

from collections.abc import Iterable, Mapping

from covey.api.objects import Key
from covey.scheduler.indexes import Census, TermIndex, adjust
from covey.scheduler.node_info import Node, NodeRules, Survey, natural_order
from covey.scheduler.pod_info import HostPort, Pod, PodTerm

_MOST_SURVEYS = 256


class Ledger:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self.residents: dict[str, tuple[Pod, str]] = {}  # by UID, each with its node
        self.census = Census(self.residents)
        self.load: dict[str, int] = {}
        self.used: dict[str, dict[str, int]] = {}  # resource, node: thousandths
        self.ports: dict[tuple[str, HostPort], int] = {}
        self.claim_users: dict[Key, int] = {}
        #: By node: residents' required anti-affinity, and the weight of their other terms.
        self.repulsions: TermIndex[str] = TermIndex()
        self.leanings: TermIndex[str] = TermIndex()
        self._surveys: dict[NodeRules, Survey] = {}
        self._sorted = True

    def set_node(self, name: str, node: Node | None) -> bool:
        """Whether anything that matters to scheduling has changed."""
        if self.nodes.get(name) == node:
            return False
        if node is None:
            del self.nodes[name]
        else:
            self._sorted &= name in self.nodes
            self.nodes[name] = node
        self._surveys.clear()
        return True

    def survey(self, rules: NodeRules) -> Survey:
        survey = self._surveys.get(rules)
        if survey is None:
            if not self._sorted:
                self.nodes = {name: self.nodes[name] for name in sorted(self.nodes, key=natural_order)}
                self._sorted = True
            if len(self._surveys) >= _MOST_SURVEYS:
                self._surveys.clear()
            survey = self._surveys[rules] = Survey.of(rules, self.nodes.values())
        return survey

    def add(self, uid: str, pod: Pod, node: str) -> None:
        self.residents[uid] = (pod, node)
        self._note(pod, node, 1)

    def remove(self, uid: str) -> Pod:
        pod, node = self.residents.pop(uid)
        self._note(pod, node, -1)
        return pod

    def namespaces_of(self, term: PodTerm) -> Iterable[str]:
        if term.namespace_selector is None:
            return term.namespaces
        return term.namespaces.union(name for name in self.namespaces if term.covers(name, self.namespaces))

    def matches_by_domain(self, term: PodTerm) -> dict[str, int]:
        total: dict[str, int] = {}
        for namespace in self.namespaces_of(term):
            self.add_by_domain(total, term.topology_key, self.census.count(term.selector, namespace))
        return total

    def add_by_domain(self, total: dict[str, int], key: str, by_node: Mapping[str, int]) -> None:
        """Add counts to `total` under each node's value of the label `key`."""
        nodes = self.nodes
        for name, count in by_node.items():
            if (node := nodes.get(name)) and (domain := node.labels.get(key)) is not None:
                total[domain] = total.get(domain, 0) + count

    def _note(self, pod: Pod, node: str, by: int) -> None:
        adjust(self.load, node, by)
        self.census.note(pod, node, by)
        for resource, amount in pod.requests:
            adjust(self.used.setdefault(resource, {}), node, by * amount)
        for port in pod.ports:
            adjust(self.ports, (node, port), by)
        for claim in pod.claims:
            adjust(self.claim_users, Key(pod.namespace, claim), by)
        for term in pod.anti_affinity:
            self.repulsions.note(term, node, by)
        for term, weight in (*pod.preferences, *((term, 1) for term in pod.affinity)):
            self.leanings.note(term, node, by * weight)
