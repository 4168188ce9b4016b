"""Decides which nodes are NotReady, and which of their pods are deleted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key, Obj, condition_of, dig, is_terminating, name_of, set_condition
from covey.api.pods import is_finished, node_of
from covey.api.resources import NODES, PODS
from covey.api.well_known import NODE_READY_CONDITION
from covey.faults.fault import Fault
from covey.reconcile.actions import Action, Delete, InOrder, set_status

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
    node: str

    @classmethod
    def spec(cls, node: Obj) -> Obj:
        return {"kind": cls.kind, "node": name_of(node)}

    @classmethod
    def read(cls, obj: Obj) -> Self:
        return cls(obj, str(obj["spec"].get("node", "")))

    def __str__(self) -> str:
        return f"{self.kind} {self.node}"

    @classmethod
    def plan(cls, faults: Sequence[Self], state: ClusterState) -> list[Action]:
        """Sets every node's Ready condition. Once a node shows as down, deletes the pods on it."""
        down = {fault.node for fault in faults}
        actions = [
            write for node in state.all(NODES) for write in _set_down(node, name_of(node) in down, state.now)
        ]
        for fault in faults:
            mark_applied = fault.mark_applied()
            # Only once: a pod pinned to this node would otherwise be made and deleted without end.
            if mark_applied and _is_down(state.get(NODES, Key("", fault.node))):
                pods = [p for p in state.all(PODS) if node_of(p) == fault.node and not is_finished(p)]
                deletions = [Delete(PODS, pod) for pod in pods if not is_terminating(pod)]
                actions.append(InOrder([*deletions, *mark_applied]))
        return actions


def _is_down(node: Obj | None) -> bool:
    return node is None or dig(condition_of(node, "Ready"), "reason") == _DOWN["reason"]


def _set_down(node: Obj, down: bool, now: float) -> list[Action]:
    if down == _is_down(node):
        return []
    conditions = set_condition(
        dig(node, "status", "conditions"), _DOWN if down else NODE_READY_CONDITION, now
    )
    return set_status(NODES, node, {**node.get("status", {}), "conditions": conditions})
