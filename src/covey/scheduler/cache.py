"""The scheduler cache: the nodes, and running totals of the pods assigned or assumed on them."""

from collections.abc import Iterable, Mapping

from covey.api.objects import Key
from covey.scheduler.indexes import PodCountIndex, TermIndex, adjust
from covey.scheduler.node_constraints import NodeConstraints, NodeMatches
from covey.scheduler.node_info import NodeInfo, natural_order
from covey.scheduler.node_ranking import NodeRanking
from covey.scheduler.pod_info import AffinityTerm, HostPort, PodInfo

_MAX_CACHED_MATCHES = 256
_MAX_RANKINGS = 32


class SchedulerCache:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeInfo] = {}
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self.assigned_pods: dict[str, tuple[PodInfo, str]] = {}  # by UID, each with its node
        self.pod_counts = PodCountIndex(self.assigned_pods)
        self.pods_per_node: dict[str, int] = {}
        self.requested: dict[str, dict[str, int]] = {}  # resource, node: thousandths
        self.ports: dict[tuple[str, HostPort], int] = {}
        self.claim_users: dict[Key, int] = {}
        #: By node: the assigned pods' required anti-affinity terms, and the weights of their other terms.
        self.required_anti_affinity: TermIndex[str] = TermIndex()
        self.weighted_affinity: TermIndex[str] = TermIndex()
        self._node_matches: dict[NodeConstraints, NodeMatches] = {}
        self._rankings: dict[tuple[NodeConstraints, str], NodeRanking] = {}
        self._sorted = True

    def set_node(self, name: str, node: NodeInfo | None) -> bool:
        """Stores or removes a node, and returns whether anything that affects scheduling has changed."""
        if self.nodes.get(name) == node:
            return False
        if node is None:
            del self.nodes[name]
        else:
            self._sorted &= name in self.nodes
            self.nodes[name] = node
        self._node_matches.clear()
        self._rankings.clear()
        return True

    def node_with_host_gpus(self) -> NodeInfo | None:
        """Any node that offers the host's GPUs. Each offers them all."""
        return next((node for node in self.nodes.values() if node.host_gpus), None)

    def node_matches(self, constraints: NodeConstraints) -> NodeMatches:
        node_matches = self._node_matches.get(constraints)
        if node_matches is None:
            if not self._sorted:
                self.nodes = {name: self.nodes[name] for name in sorted(self.nodes, key=natural_order)}
                self._sorted = True
            if len(self._node_matches) >= _MAX_CACHED_MATCHES:
                self._node_matches.clear()
            node_matches = self._node_matches[constraints] = NodeMatches.of(constraints, self.nodes.values())
        return node_matches

    def ranking(self, constraints: NodeConstraints, owner: str, siblings: Mapping[str, int]) -> NodeRanking:
        """Ranks the feasible nodes. `owner` identifies the controller whose pods `siblings` counts."""
        ranking = self._rankings.pop((constraints, owner), None)
        if ranking is None:
            ranking = NodeRanking(self.node_matches(constraints).feasible, self.nodes)
            ranking.stale.update(self.pods_per_node)
            if len(self._rankings) >= _MAX_RANKINGS:
                del self._rankings[next(iter(self._rankings))]
        self._rankings[constraints, owner] = ranking  # the most recently used goes last
        ranking.refresh(siblings, self.pods_per_node)
        return ranking

    def add(self, uid: str, pod: PodInfo, node: str) -> None:
        self.assigned_pods[uid] = (pod, node)
        self._update(pod, node, 1)

    def remove(self, uid: str) -> PodInfo:
        pod, node = self.assigned_pods.pop(uid)
        self._update(pod, node, -1)
        return pod

    def namespaces_of(self, term: AffinityTerm) -> Iterable[str]:
        if term.namespace_selector is None:
            return term.namespaces
        return term.namespaces.union(name for name in self.namespaces if term.covers(name, self.namespaces))

    def matches_by_domain(self, term: AffinityTerm) -> dict[str, int]:
        total: dict[str, int] = {}
        for namespace in self.namespaces_of(term):
            self.add_by_domain(total, term.topology_key, self.pod_counts.count(term.selector, namespace))
        return total

    def add_by_domain(self, total: dict[str, int], key: str, by_node: Mapping[str, int]) -> None:
        """Add counts to `total` under each node's value of the label `key`."""
        nodes = self.nodes
        for name, count in by_node.items():
            if (node := nodes.get(name)) and (domain := node.labels.get(key)) is not None:
                total[domain] = total.get(domain, 0) + count

    def _update(self, pod: PodInfo, node: str, by: int) -> None:
        adjust(self.pods_per_node, node, by)
        self.pod_counts.update(pod, node, by)
        for ranking in self._rankings.values():
            ranking.stale.add(node)
        for resource, amount in pod.requests:
            adjust(self.requested.setdefault(resource, {}), node, by * amount)
        for port in pod.ports:
            adjust(self.ports, (node, port), by)
        for claim in pod.claims:
            adjust(self.claim_users, Key(pod.namespace, claim), by)
        for term in pod.anti_affinity:
            self.required_anti_affinity.update(term, node, by)
        for term, weight in (*pod.preferred_terms, *((term, 1) for term in pod.affinity)):
            self.weighted_affinity.update(term, node, by * weight)
