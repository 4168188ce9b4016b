"""Runs the plugins that read only the node, so that the pods of one template can share the result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from covey.api.node_affinity import NodeAffinity
from covey.api.objects import Obj
from covey.api.taints import Toleration
from covey.scheduler.node_info import NodeInfo
from covey.scheduler.plugins import node_affinity, taint_toleration


class NodeConstraints(NamedTuple):
    """What a pod requires of a node, whatever other pods run there. It is the key of a cache."""

    affinity: NodeAffinity
    tolerations: tuple[Toleration, ...]

    @classmethod
    def of(cls, spec: Obj) -> "NodeConstraints":
        return cls(NodeAffinity.of(spec), tuple(map(Toleration.of, spec.get("tolerations") or ())))

    def rejection(self, node: NodeInfo) -> str | None:
        by_taint = taint_toleration.rejection(self.tolerations, node)
        return by_taint or node_affinity.rejection(self.affinity, node)


@dataclass(frozen=True, slots=True)
class NodeMatches:
    """The result of checking every node against one `NodeConstraints`. The maps leave out zeros."""

    feasible: list[NodeInfo]
    #: One reason for each node that is not feasible.
    rejections: list[str]
    #: The nodes that match the affinity, and those whose taints are tolerated.
    selected: frozenset[str]
    tolerated: frozenset[str]
    affinity_weights: dict[str, int]
    taint_penalties: dict[str, int]

    @classmethod
    def of(cls, constraints: NodeConstraints, nodes: Iterable[NodeInfo]) -> "NodeMatches":
        affinity, tolerations = constraints
        results = [(node, constraints.rejection(node)) for node in nodes]
        feasible = [node for node, rejection in results if rejection is None]
        return cls(
            feasible,
            [rejection for _, rejection in results if rejection],
            frozenset(n.name for n, _ in results if affinity.matches(n)),
            frozenset(n.name for n, _ in results if taint_toleration.tolerates(tolerations, n)),
            {n.name: weight for n in feasible if (weight := affinity.preferred_weight(n))},
            {n.name: penalty for n in feasible if (penalty := taint_toleration.penalty(tolerations, n))},
        )
