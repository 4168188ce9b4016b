"""Which endpoints a client reaches. The proxy's rules and `covey route` both come from here."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from covey.api.affinity_annotations import Affinity
from covey.api.names import ZONE
from covey.api.objects import Obj, labels_of

#: What is known of a client or an endpoint: its labels, and two keys that no label can have.
Traits = Mapping[str, str | None]
NODE_NAME = "(node)"
NODE_ZONE = "(node's zone)"


def traits_of(pod: Obj | None, node_name: str, node: Obj | None) -> Traits:
    """The pod's label, else its node's."""
    of_node = labels_of(node) if node else {}
    of_pod = labels_of(pod) if pod else {}
    return {**of_node, **of_pod, NODE_NAME: node_name or None, NODE_ZONE: of_node.get(ZONE)}


class Target(NamedTuple):
    ip: str
    port: int


class Backend(NamedTuple):
    target: Target
    ready: bool = True
    draining: bool = False  # serving and terminating
    node: str = ""
    pod: str = ""
    values: tuple[str | None, ...] = ()  # of the affinity keys
    for_zones: tuple[str, ...] = ()
    for_nodes: tuple[str, ...] = ()


class Policy(NamedTuple):
    affinity: Affinity | None = None
    node_local: bool = False
    sticky_seconds: int = 0


Tier = tuple[Target, ...]


class Chooser:
    """Indexes the endpoints once, so that each client costs only the endpoints that it matches."""

    def __init__(self, policy: Policy, backends: Sequence[Backend]) -> None:
        self._policy = policy
        self._everywhere = _Pool(backends)
        by_node: dict[str, list[Backend]] = {}
        for backend in backends if policy.node_local else ():
            by_node.setdefault(backend.node, []).append(backend)
        self._by_node = {node: _Pool(local) for node, local in by_node.items()}
        # As upstream, hints count only if every ready endpoint has them.
        self._hinted: dict[str, dict[str | None, Tier]] = {}
        if policy.affinity is None and not policy.node_local:
            ready = [backend for backend in self._everywhere.usable if backend.ready]
            by_trait = {
                NODE_NAME: _hinted([(backend.target, backend.for_nodes) for backend in ready]),
                NODE_ZONE: _hinted([(backend.target, backend.for_zones) for backend in ready]),
            }
            self._hinted = {trait: tiers for trait, tiers in by_trait.items() if tiers}
        #: The only traits of a client that matter.
        self.needs: tuple[str, ...] = (
            *(policy.affinity.keys if policy.affinity else ()),
            *([NODE_NAME] if policy.node_local else self._hinted),
        )

    def tier(self, client: Traits) -> Tier:
        """The endpoints that take this client's connections in turn. With none, it is refused."""
        for trait, tiers in self._hinted.items():
            if hinted := tiers.get(client.get(trait)):
                return hinted
        pool, affinity = self._pool(client), self._policy.affinity
        if affinity is None:
            return pool.targets
        scores = pool.scores(client, affinity.keys)
        if len(scores) < affinity.min_endpoints:
            return pool.targets  # down to the tier that scores zero
        lowest = sorted(scores.values(), reverse=True)[affinity.min_endpoints - 1]
        return tuple(sorted(target for target, score in scores.items() if score >= lowest))

    def scores(self, client: Traits) -> dict[Target, int]:
        """Of the endpoints that are in the running for this client."""
        pool, affinity = self._pool(client), self._policy.affinity
        scores = pool.scores(client, affinity.keys if affinity else ())
        return {target: scores[target] for target in pool.targets}

    def in_use(self) -> frozenset[Target]:
        """The endpoints that some client could be sent to."""
        return frozenset(t for pool in (self._everywhere, *self._by_node.values()) for t in pool.targets)

    def _pool(self, client: Traits) -> "_Pool":
        node = client.get(NODE_NAME) if self._policy.node_local else None
        return self._everywhere if node is None else self._by_node.get(node, _NOBODY)


class _Pool:
    """The ready endpoints; failing those, the ones that still serve while they terminate."""

    def __init__(self, backends: Sequence[Backend]) -> None:
        usable = [b for b in backends if b.ready] or [b for b in backends if b.draining]
        self.usable = sorted(usable, key=lambda backend: backend.target)
        self.targets = tuple(backend.target for backend in self.usable)
        self._having: dict[tuple[int, str | None], list[Target]] = {}
        for backend in self.usable:
            for position, value in enumerate(backend.values):
                if value is not None:
                    self._having.setdefault((position, value), []).append(backend.target)

    def scores(self, client: Traits, keys: Iterable[str]) -> Counter[Target]:
        scores: Counter[Target] = Counter()
        for position, key in enumerate(keys):
            scores.update(self._having.get((position, client.get(key)), ()))
        return scores


_NOBODY = _Pool(())


def _hinted(hints: Sequence[tuple[Target, tuple[str, ...]]]) -> dict[str | None, Tier]:
    if not all(names for _, names in hints):
        return {}
    tiers: dict[str | None, list[Target]] = {}
    for target, names in hints:
        for name in set(names):
            tiers.setdefault(name, []).append(target)
    return {name: tuple(targets) for name, targets in tiers.items()}
