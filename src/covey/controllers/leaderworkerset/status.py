"""Computes a LeaderWorkerSet's status, and records an event whenever a condition turns true."""

from collections.abc import Iterator, Sequence

from covey.api.objects import Obj, condition_of, dig, has_condition, set_condition
from covey.api.resources import LEADER_WORKER_SETS
from covey.controllers.common.sets.members import MemberStates
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.problem_conditions import problem_conditions
from covey.controllers.common.sets.steps import Step, Wait
from covey.controllers.common.sets.sync import SetView
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.reconcile.actions import InOrder, RecordEvent, set_status

_CONDITIONS = {  # condition: reason, message
    "Available": ("AllGroupsReady", "All replicas are ready"),
    "Progressing": ("GroupsProgressing", "Replicas are progressing"),
    "UpdateInProgress": ("GroupsUpdating", "Rolling Upgrade is in progress"),
}


def sync_status(view: SetView[LeaderWorkerSet], waits: Sequence[Wait]) -> Iterator[Step]:
    lws, spec = view.obj, view.spec
    states = view.members.states(spec.revision, view.now)
    true_conditions = _true_conditions(lws, spec, states)
    conditions = dig(lws, "status", "conditions", default=[])
    for condition in _conditions(lws, true_conditions, waits):
        condition["observedGeneration"] = lws["metadata"]["generation"]
        conditions = set_condition(conditions, condition, view.now)
    counts = {
        "replicas": len(states.present),
        "readyReplicas": len(states.ready),
        "updatedReplicas": len(states.updated),
    }
    status = {
        "observedGeneration": lws["metadata"]["generation"],
        "hpaPodSelector": str(spec.leaders),
        "conditions": conditions,
        **{field: count for field, count in counts.items() if count},
    }
    if write := set_status(LEADER_WORKER_SETS, lws, status):
        progress = f"with {len(states.ready)} groups ready of total {spec.replicas} groups"
        began = [_CONDITIONS[kind] for kind in true_conditions if not has_condition(lws, kind)]
        yield InOrder([*write, *(RecordEvent(lws, reason, f"{text}, {progress}") for reason, text in began)])


def _true_conditions(lws: Obj, spec: LeaderWorkerSet, states: MemberStates) -> tuple[str, ...]:
    """As upstream, an update is in progress from the first outdated group until the set is available."""
    outdated = states.outdated & Ordinals.span(spec.partition, spec.replicas)
    if spec.valid and not outdated and not spec.desired - states.ready:
        return ("Available",)
    updating = outdated or has_condition(lws, "UpdateInProgress")
    return ("UpdateInProgress", "Progressing") if updating else ("Progressing",)


def _conditions(lws: Obj, true_conditions: Sequence[str], waits: Sequence[Wait]) -> Iterator[Obj]:
    """As upstream, a condition appears when it first holds, and stays."""
    for kind, (reason, message) in _CONDITIONS.items():
        if kind in true_conditions or condition_of(lws, kind):
            yield {"type": kind, "status": str(kind in true_conditions), "reason": reason, "message": message}
    yield from problem_conditions(lws, waits)
