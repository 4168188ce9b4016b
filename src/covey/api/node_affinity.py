"""Matches nodes against a pod's `nodeSelector` and node affinity."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from covey.api.objects import Obj, dig
from covey.api.selectors import Selector


class Node(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...


class NodeSelectorTerm(NamedTuple):
    labels: Selector
    fields: Selector

    @classmethod
    def of(cls, term: Obj) -> "NodeSelectorTerm":
        return cls(
            Selector.from_spec(term), Selector.from_spec({"matchExpressions": term.get("matchFields")})
        )

    def matches(self, node: Node) -> bool:
        """An empty term matches no node."""
        return (
            bool(self.labels or self.fields)
            and self.labels.matches(node.labels)
            and self.fields.matches({"metadata.name": node.name})
        )


class NodeAffinity(NamedTuple):
    """A pod's `nodeSelector` and `nodeAffinity`."""

    selector: Selector
    required: tuple[NodeSelectorTerm, ...] | None
    preferred: tuple[tuple[int, NodeSelectorTerm], ...]

    @classmethod
    def of(cls, spec: Obj) -> "NodeAffinity":
        affinity = dig(spec, "affinity", "nodeAffinity", default={})
        required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
        preferred = affinity.get("preferredDuringSchedulingIgnoredDuringExecution") or ()
        return cls(
            Selector.from_map(spec.get("nodeSelector") or {}),
            None
            if required is None
            else tuple(map(NodeSelectorTerm.of, required.get("nodeSelectorTerms") or ())),
            tuple(
                (each.get("weight", 0), NodeSelectorTerm.of(each.get("preference") or {}))
                for each in preferred
            ),
        )

    def matches(self, node: Node) -> bool:
        in_affinity = self.required is None or any(term.matches(node) for term in self.required)
        return in_affinity and self.selector.matches(node.labels)

    def preferred_weight(self, node: Node) -> int:
        return sum(weight for weight, term in self.preferred if term.matches(node))
