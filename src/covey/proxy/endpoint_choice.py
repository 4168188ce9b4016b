"""Chooses which of a Service's endpoints a client reaches, as kube-proxy's `CategorizeEndpoints` does.

It applies internalTrafficPolicy, readiness, topology hints and `covey/affinity`. The proxy's rules and
`covey route` both come from here.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from covey.api.affinity_annotations import Affinity
from covey.api.objects import Obj, labels_of
from covey.api.well_known import ZONE

#: The labels of a client or an endpoint, with its node's name and zone under two keys that no label can have.
TopologyLabels = Mapping[str, str | None]
NODE_NAME = "(node)"
NODE_ZONE = "(node's zone)"


def topology_labels_of(pod: Obj | None, node_name: str, node: Obj | None) -> TopologyLabels:
    """Merges a pod's labels with its node's. Where both have a key, the pod's value wins."""
    of_node = labels_of(node) if node else {}
    of_pod = labels_of(pod) if pod else {}
    return {**of_node, **of_pod, NODE_NAME: node_name or None, NODE_ZONE: of_node.get(ZONE)}


class BackendAddress(NamedTuple):
    ip: str
    port: int


class Backend(NamedTuple):
    """One endpoint of one Service port, like kube-proxy's `BaseEndpointInfo`."""

    target: BackendAddress
    ready: bool = True
    draining: bool = False  # serving and terminating
    node: str = ""
    pod: str = ""
    values: tuple[str | None, ...] = ()  # of the affinity keys
    for_zones: tuple[str, ...] = ()
    for_nodes: tuple[str, ...] = ()


class TrafficPolicy(NamedTuple):
    """A Service's `covey/affinity`, `internalTrafficPolicy: Local` and ClientIP timeout (0 for none)."""

    affinity: Affinity | None = None
    node_local: bool = False
    sticky_seconds: int = 0


#: The endpoints that share one client's connections, in round robin.
Tier = tuple[BackendAddress, ...]


class EndpointChooser:
    """Indexes the endpoints once, so that each client costs only the endpoints that it matches."""

    def __init__(self, policy: TrafficPolicy, backends: Sequence[Backend]) -> None:
        self._policy = policy
        self._cluster_endpoints = _UsableEndpoints(backends)
        by_node: dict[str, list[Backend]] = {}
        for backend in backends if policy.node_local else ():
            by_node.setdefault(backend.node, []).append(backend)
        self._local_endpoints = {node: _UsableEndpoints(local) for node, local in by_node.items()}
        # As upstream, hints count only if every ready endpoint has them.
        self._hinted: dict[str, dict[str | None, Tier]] = {}
        if policy.affinity is None and not policy.node_local:
            ready = [backend for backend in self._cluster_endpoints.usable if backend.ready]
            by_key = {
                NODE_NAME: _hinted([(backend.target, backend.for_nodes) for backend in ready]),
                NODE_ZONE: _hinted([(backend.target, backend.for_zones) for backend in ready]),
            }
            self._hinted = {key: tiers for key, tiers in by_key.items() if tiers}
        #: The keys of the only labels of a client that affect the choice.
        self.client_keys: tuple[str, ...] = (
            *(policy.affinity.keys if policy.affinity else ()),
            *([NODE_NAME] if policy.node_local else self._hinted),
        )

    def tier(self, client: TopologyLabels) -> Tier:
        """Chooses the endpoints for this client. If there are none, its connections are refused."""
        for key, tiers in self._hinted.items():
            if hinted := tiers.get(client.get(key)):
                return hinted
        candidates, affinity = self._candidates(client), self._policy.affinity
        if affinity is None:
            return candidates.targets
        scores = candidates.scores(client, affinity.keys)
        if len(scores) < affinity.min_endpoints:
            return candidates.targets  # too few match, so those that score zero join too
        lowest = sorted(scores.values(), reverse=True)[affinity.min_endpoints - 1]
        return tuple(sorted(target for target, score in scores.items() if score >= lowest))

    def scores(self, client: TopologyLabels) -> dict[BackendAddress, int]:
        """Counts, for each endpoint that this client may use, the affinity keys on which they agree."""
        candidates, affinity = self._candidates(client), self._policy.affinity
        scores = candidates.scores(client, affinity.keys if affinity else ())
        return {target: scores[target] for target in candidates.targets}

    def _candidates(self, client: TopologyLabels) -> "_UsableEndpoints":
        node = client.get(NODE_NAME) if self._policy.node_local else None
        return self._cluster_endpoints if node is None else self._local_endpoints.get(node, _NO_ENDPOINTS)


class _UsableEndpoints:
    """The ready endpoints or, if there are none, those that are serving and terminating."""

    def __init__(self, backends: Sequence[Backend]) -> None:
        usable = [b for b in backends if b.ready] or [b for b in backends if b.draining]
        self.usable = sorted(usable, key=lambda backend: backend.target)
        self.targets = tuple(backend.target for backend in self.usable)
        self._by_label_value: dict[tuple[int, str | None], list[BackendAddress]] = {}
        for backend in self.usable:
            for position, value in enumerate(backend.values):
                if value is not None:
                    self._by_label_value.setdefault((position, value), []).append(backend.target)

    def scores(self, client: TopologyLabels, keys: Iterable[str]) -> Counter[BackendAddress]:
        scores: Counter[BackendAddress] = Counter()
        for position, key in enumerate(keys):
            scores.update(self._by_label_value.get((position, client.get(key)), ()))
        return scores


_NO_ENDPOINTS = _UsableEndpoints(())


def _hinted(hints: Sequence[tuple[BackendAddress, tuple[str, ...]]]) -> dict[str | None, Tier]:
    """Groups endpoints by the node or zone that their hints name. It is empty if any lacks a hint."""
    if not all(names for _, names in hints):
        return {}
    tiers: dict[str | None, list[BackendAddress]] = {}
    for target, names in hints:
        for name in set(names):
            tiers.setdefault(name, []).append(target)
    return {name: tuple(targets) for name, targets in tiers.items()}
