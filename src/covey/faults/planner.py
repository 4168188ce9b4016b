"""Reads the Fault objects of every kind, and decides what they share: when each ends, and its status."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from covey.api.cluster_state import ClusterState
from covey.api.errors import CoveyError
from covey.api.objects import Obj
from covey.api.resources import FAULTS
from covey.faults.fault import Fault
from covey.faults.kinds import KINDS
from covey.faults.pod_index import PodIndex
from covey.reconcile.actions import Action, Delete, InOrder, Plan, set_status


def read_fault(obj: Obj) -> Fault | None:
    """Returns None for a spec that covey did not write and cannot read."""
    try:
        return KINDS[obj["spec"]["kind"]].fault_type.read(obj)
    except (KeyError, TypeError, ValueError, AttributeError, CoveyError):
        return None


def read_faults(objects: Iterable[Obj]) -> list[Fault]:
    return [fault for fault in map(read_fault, objects) if fault]


def is_refused(fault: Fault) -> bool:
    return bool(fault.error) and not fault.applied


def active_faults(state: ClusterState) -> list[Fault]:
    """The oldest first. A refused step of `random` is among them, since no command waits to report it."""
    faults = (fault for fault in read_faults(state.all(FAULTS)) if fault.part_of or not is_refused(fault))
    return sorted(faults, key=lambda fault: fault.started_at or 0)


def faults_on(pod: Obj, state: ClusterState) -> list[Fault]:
    return [fault for fault in active_faults(state) if fault.affects(pod, state)]


def has_ended(fault: Fault, ids: Collection[str], now: float) -> bool:
    """Whether its time is up, or the fault that it is part of is not among `ids`."""
    is_orphan = bool(fault.part_of) and fault.part_of not in ids
    return is_orphan or (fault.ends_at is not None and fault.ends_at <= now)


def plan_kind(
    kind: str,
    in_force: Sequence[Fault],
    ended: Sequence[Fault],
    statuses: Mapping[str, Obj],
    index: PodIndex,
    now: float,
) -> Plan:
    """The API writes to make once the network and the processes are as the faults of one kind ask.

    `statuses` holds what the kind's enforcer adds to each fault's status, by ID.
    """
    own = KINDS[kind].fault_type.plan(in_force, index, now)
    steps: list[Action] = list(own.actions)
    for fault in in_force:
        status = {"applied": True, "startedAt": fault.started_at or now, **statuses.get(fault.id, {})}
        steps += set_status(FAULTS, fault.obj, status)
    steps += [Delete(FAULTS, fault.obj) for fault in ended]
    times = [time for time in (own.wake_at, *(fault.ends_at for fault in in_force)) if time is not None]
    return Plan([InOrder(steps)] if steps else [], min(times, default=None))


def report_error(faults: Iterable[Fault], error: str) -> list[Action]:
    """Refuses the faults that are new, and marks those that were applied as not in force."""
    return [
        write
        for fault in faults
        for write in set_status(FAULTS, fault.obj, {**(fault.obj.get("status") or {}), "error": error})
    ]
