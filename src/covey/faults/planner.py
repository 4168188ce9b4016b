"""Reads the Fault objects of every kind, and gathers each kind's plan."""

from collections.abc import Sequence

from covey.api.cluster_state import ClusterState
from covey.api.errors import BadRequest
from covey.api.objects import Obj, dig
from covey.api.resources import FAULTS
from covey.faults.fault import Fault
from covey.faults.kinds import KINDS
from covey.reconcile.actions import Action


def read_fault(obj: Obj) -> Fault | None:
    """Returns None for a spec that covey did not write and cannot read."""
    try:
        return KINDS[obj["spec"]["kind"]].fault_type.read(obj)
    except (KeyError, TypeError, ValueError, AttributeError, BadRequest):
        return None


def active_faults(state: ClusterState) -> list[Fault]:
    faults = (read_fault(obj) for obj in state.all(FAULTS) if not dig(obj, "status", "error"))
    return [fault for fault in faults if fault]


def faults_on(pod: Obj, state: ClusterState) -> list[Fault]:
    return [fault for fault in active_faults(state) if fault.affects(pod, state)]


def of_kind(name: str, faults: Sequence[Fault]) -> list[Fault]:
    return [fault for fault in faults if fault.kind == name]


def plan_faults(faults: Sequence[Fault], state: ClusterState) -> list[Action]:
    """The API writes to make once the network and the processes are as the faults ask."""
    plans = (kind.fault_type.plan(of_kind(name, faults), state) for name, kind in KINDS.items())
    return [action for plan in plans for action in plan]
