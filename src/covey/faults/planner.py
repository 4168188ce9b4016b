"""What a set of Fault objects asks of the network, the processes and the nodes.

A Fault's spec is one of:
    {kind: partition, sides: [Target, Target], oneWay: bool}    Target: {namespace, pod | selector}
    {kind: pause | kill, pods: [{namespace, name, uid}]}
    {kind: node-down, node: NAME}
Its status is empty until covey has acted, then {applied: true} or {error: TEXT}.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from covey.api.cluster_state import ClusterState
from covey.api.errors import BadRequest
from covey.api.nodes import READY
from covey.api.objects import (
    Key,
    Obj,
    condition_of,
    dig,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    set_condition,
    uid_of,
)
from covey.api.pods import ip_of, is_finished, node_of
from covey.api.resources import FAULTS, NODES, PODS
from covey.api.selectors import Selector
from covey.reconcile.actions import Action, Delete, InOrder, set_status

_DOWN = {
    "type": "Ready",
    "status": "False",
    "reason": "NodeDown",
    "message": "stopped by `covey fault node-down`",
}


class FaultKind(StrEnum):
    PARTITION = "partition"
    PAUSE = "pause"
    KILL = "kill"
    NODE_DOWN = "node-down"


@dataclass(frozen=True, slots=True)
class Target:
    """A pod's name, which covers its successors too, or a selector over pod and node labels."""

    namespace: str
    pod: str = ""
    selector: str = ""

    def __str__(self) -> str:
        text = self.pod or self.selector
        return text if self.namespace in ("", "default") else f"{text} (in {self.namespace})"

    def pods(self, state: ClusterState) -> list[Obj]:
        if self.pod:
            pod = state.get(PODS, Key(self.namespace, self.pod))
            return [pod] if pod else []
        selector = Selector.parse(self.selector)
        pods = state.all(PODS, self.namespace)
        return [pod for pod in pods if selector.matches(pod_and_node_labels(pod, state))]


@dataclass(frozen=True, slots=True)
class Fault:
    obj: Obj
    kind: FaultKind
    sides: tuple[Target, ...] = ()
    one_way: bool = False
    #: UID -> name
    pods: tuple[tuple[str, str], ...] = ()
    node: str = ""

    @classmethod
    def read(cls, obj: Obj) -> "Fault | None":
        """None for a spec that covey did not write and cannot read."""
        try:
            spec = obj["spec"]
            kind = FaultKind(spec["kind"])
            sides = tuple(Target(**{k: str(v) for k, v in side.items()}) for side in spec.get("sides", ()))
            for side in sides:
                Selector.parse(side.selector)
            pods = tuple((str(pod["uid"]), str(pod["name"])) for pod in spec.get("pods", ()))
        except (KeyError, TypeError, ValueError, AttributeError, BadRequest):
            return None
        if len(sides) != (2 if kind is FaultKind.PARTITION else 0):
            return None
        return cls(obj, kind, sides, bool(spec.get("oneWay")), pods, str(spec.get("node", "")))

    @property
    def applied(self) -> bool:
        return bool(dig(self.obj, "status", "applied"))

    def __str__(self) -> str:
        if self.kind is FaultKind.PARTITION:
            return f"partition {self.sides[0]} {'-x->' if self.one_way else '<-x->'} {self.sides[1]}"
        return f"{self.kind} {self.node or ', '.join(name for _, name in self.pods)}"


@dataclass(frozen=True, slots=True)
class Cut:
    """Drops what `sources` send to `destinations`."""

    sources: frozenset[str]
    destinations: frozenset[str]


def pod_and_node_labels(pod: Obj, state: ClusterState) -> dict[str, str]:
    node = state.get(NODES, Key("", node_of(pod)))
    return {**(labels_of(node) if node else {}), **labels_of(pod)}


def active_faults(state: ClusterState) -> list[Fault]:
    faults = (Fault.read(obj) for obj in state.all(FAULTS) if not dig(obj, "status", "error"))
    return [fault for fault in faults if fault]


def faults_on(pod: Obj, state: ClusterState) -> list[Fault]:
    return [
        fault
        for fault in active_faults(state)
        if uid_of(pod) in dict(fault.pods) or any(pod in side.pods(state) for side in fault.sides)
    ]


def cuts(faults: Iterable[Fault], state: ClusterState) -> list[Cut]:
    found = []
    for fault in faults:
        if fault.kind is FaultKind.PARTITION:
            first, second = (
                frozenset(ip_of(pod) for pod in side.pods(state) if ip_of(pod) and not is_finished(pod))
                for side in fault.sides
            )
            found += [Cut(first, second)] if fault.one_way else [Cut(first, second), Cut(second, first)]
    return [cut for cut in found if cut.sources and cut.destinations]


def targeted_uids(faults: Iterable[Fault], kind: FaultKind) -> frozenset[str]:
    return frozenset(uid for fault in faults if fault.kind is kind for uid, _ in fault.pods)


def plan_faults(faults: Sequence[Fault], state: ClusterState) -> list[Action]:
    """The API writes, once the network and the processes are as the faults ask."""
    down = {fault.node for fault in faults if fault.kind is FaultKind.NODE_DOWN}
    actions = [write for node in state.all(NODES) for write in _mark(node, name_of(node) in down, state.now)]
    live = {uid_of(pod) for pod in state.all(PODS)}
    for fault in faults:
        acknowledge = set_status(FAULTS, fault.obj, {"applied": True})
        if fault.kind is FaultKind.PAUSE and fault.applied and live.isdisjoint(dict(fault.pods)):
            actions.append(Delete(FAULTS, fault.obj))
        elif fault.kind is not FaultKind.NODE_DOWN:
            actions += acknowledge
        elif acknowledge and _is_down(state.get(NODES, Key("", fault.node))):
            # Only once: a pod pinned to this node would otherwise be made and deleted without end.
            stranded = [p for p in state.all(PODS) if node_of(p) == fault.node and not is_finished(p)]
            actions.append(
                InOrder([*(Delete(PODS, p) for p in stranded if not is_terminating(p)), *acknowledge])
            )
    return actions


def pod_reference(pod: Obj) -> Obj:
    return {"namespace": namespace_of(pod), "name": name_of(pod), "uid": uid_of(pod)}


def _is_down(node: Obj | None) -> bool:
    return node is None or dig(condition_of(node, "Ready"), "reason") == _DOWN["reason"]


def _mark(node: Obj, down: bool, now: float) -> list[Action]:
    if down == _is_down(node):
        return []
    conditions = set_condition(dig(node, "status", "conditions"), _DOWN if down else READY, now)
    return set_status(NODES, node, {**node.get("status", {}), "conditions": conditions})
