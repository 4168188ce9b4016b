"""A node as the scheduler sees it, and the rules that need nothing but the node."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from covey.api.names import ZONE
from covey.api.objects import Obj, condition_of, dig, labels_of, name_of
from covey.api.quantities import parse_quantity
from covey.api.selectors import Selector
from covey.api.taints import Taint, Toleration, untolerated

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_NOT_READY = Taint("node.kubernetes.io/not-ready", "", "NoSchedule")
_UNREACHABLE = Taint("node.kubernetes.io/unreachable", "", "NoSchedule")
_TAINTS_BY_READINESS = {"True": (), "Unknown": (_UNREACHABLE,)}


@lru_cache(maxsize=1024)
def thousandths(quantity: str | float) -> int:
    return ceil(parse_quantity(quantity) * 1000)


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str]
    zone: str
    cordoned: bool
    barriers: tuple[Taint, ...]
    deterrents: tuple[Taint, ...]  # PreferNoSchedule
    allocatable: Mapping[str, int]  # in thousandths

    @classmethod
    def of(cls, node: Obj) -> "Node":
        """A node that is not Ready carries the taint that Kubernetes would give it."""
        readiness = dig(condition_of(node, "Ready"), "status")
        taints = [Taint.of(taint) for taint in dig(node, "spec", "taints", default=())]
        taints += _TAINTS_BY_READINESS.get(readiness, (_NOT_READY,))
        amounts = dig(node, "status", "capacity", default={}) | dig(node, "status", "allocatable", default={})
        return cls(
            name_of(node),
            labels_of(node),
            labels_of(node).get(ZONE, ""),
            bool(dig(node, "spec", "unschedulable")),
            tuple(taint for taint in taints if taint.effect != "PreferNoSchedule"),
            tuple(taint for taint in taints if taint.effect == "PreferNoSchedule"),
            {name: thousandths(amount) for name, amount in amounts.items()},
        )


def natural_order(name: str) -> list[str | int]:
    """Sorts node-2 before node-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


class NodeTerm(NamedTuple):
    labels: Selector
    fields: Selector

    @classmethod
    def of(cls, term: Obj) -> "NodeTerm":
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


class NodeRules(NamedTuple):
    """What a pod asks of a node by itself. Pods of one template have equal rules, and share the answer."""

    selector: Selector
    required: tuple[NodeTerm, ...] | None
    preferred: tuple[tuple[int, NodeTerm], ...]
    tolerations: tuple[Toleration, ...]

    @classmethod
    def of(cls, spec: Obj) -> "NodeRules":
        affinity = dig(spec, "affinity", "nodeAffinity", default={})
        required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
        preferred = affinity.get("preferredDuringSchedulingIgnoredDuringExecution") or ()
        return cls(
            Selector.from_map(spec.get("nodeSelector") or {}),
            None if required is None else tuple(map(NodeTerm.of, required.get("nodeSelectorTerms") or ())),
            tuple((each.get("weight", 0), NodeTerm.of(each.get("preference") or {})) for each in preferred),
            tuple(map(Toleration.of, spec.get("tolerations") or ())),
        )

    def selects(self, node: Node) -> bool:
        in_affinity = self.required is None or any(term.matches(node) for term in self.required)
        return in_affinity and self.selector.matches(node.labels)

    def objection(self, node: Node) -> str | None:
        if node.cordoned and untolerated([CORDON], self.tolerations):
            return "node(s) were unschedulable"
        if untolerated(node.barriers, self.tolerations):
            return "node(s) had untolerated taint(s)"
        return None if self.selects(node) else "node(s) didn't match Pod's node affinity/selector"


@dataclass(frozen=True, slots=True)
class Survey:
    """How every node fares under one `NodeRules`. The maps leave out zeros."""

    accepted: list[Node]
    objections: list[str]
    selected: frozenset[str]
    tolerated: frozenset[str]
    attraction: dict[str, int]
    deterrence: dict[str, int]

    @classmethod
    def of(cls, rules: NodeRules, nodes: Iterable[Node]) -> "Survey":
        verdicts = [(node, rules.objection(node)) for node in nodes]
        accepted = [node for node, objection in verdicts if objection is None]
        attraction = {n.name: sum(w for w, term in rules.preferred if term.matches(n)) for n in accepted}
        deterrence = {n.name: len(untolerated(n.deterrents, rules.tolerations)) for n in accepted}
        return cls(
            accepted,
            [objection for _, objection in verdicts if objection],
            frozenset(n.name for n, _ in verdicts if rules.selects(n)),
            frozenset(n.name for n, _ in verdicts if not untolerated(n.barriers, rules.tolerations)),
            {name: weight for name, weight in attraction.items() if weight},
            {name: count for name, count in deterrence.items() if count},
        )
