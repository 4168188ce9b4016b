"""Decides which nodes are NotReady, and which of their pods are deleted."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

from covey.api.objects import Obj, condition_of, dig, is_terminating, name_of, set_condition
from covey.api.pods import is_finished, node_of
from covey.api.resources import NODES, PODS
from covey.api.well_known import NODE_READY_CONDITION
from covey.faults.fault import Fault
from covey.faults.pod_index import PodIndex
from covey.faults.target import OnNode
from covey.reconcile.actions import Action, Delete, Plan, set_status

_DOWN = {
    "type": "Ready",
    "status": "False",
    "reason": "NodeDown",
    "message": "stopped by `covey fault node-down`",
}


@dataclass(frozen=True, slots=True)
class NodeDownFault(Fault):
    """Spec: `node: NAME`."""

    kind = "node-down"
    drawn_by_default = False  # it takes the pod's neighbours too
    node: str

    @classmethod
    def spec(cls, node: str) -> Obj:
        return {"kind": cls.kind, "node": node}

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj:
        return cls.spec(node_of(pod))

    @classmethod
    def read(cls, obj: Obj) -> Self:
        return cls(obj, str(obj["spec"].get("node", "")))

    def __str__(self) -> str:
        return f"{self.kind} {self.node}"

    @property
    def targets(self) -> tuple[OnNode]:
        return (OnNode(self.node),)

    @classmethod
    def plan(cls, faults: Sequence[Self], index: PodIndex, now: float) -> Plan:
        """Sets every node's Ready condition, and then deletes the pods of a node that has just gone down."""
        down = {fault.node for fault in faults}
        actions = [
            write for node in index.nodes.all() for write in _set_down(node, name_of(node) in down, now)
        ]
        # Only once: a pod pinned to this node would otherwise be made and deleted without end.
        pods = [pod for fault in faults if not fault.applied for pod in index.pods(*fault.targets)]
        actions += [Delete(PODS, pod) for pod in pods if not is_finished(pod) and not is_terminating(pod)]
        return Plan(actions)


def _is_down(node: Obj) -> bool:
    return bool(dig(condition_of(node, "Ready"), "reason") == _DOWN["reason"])


def _set_down(node: Obj, down: bool, now: float) -> list[Action]:
    if down == _is_down(node):
        return []
    conditions = set_condition(
        dig(node, "status", "conditions"), _DOWN if down else NODE_READY_CONDITION, now
    )
    return set_status(NODES, node, {**node.get("status", {}), "conditions": conditions})
