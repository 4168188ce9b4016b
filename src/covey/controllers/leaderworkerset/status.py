"""A LeaderWorkerSet's status, and an event whenever a condition turns true."""

from collections.abc import Iterator, Sequence

from covey.api.objects import Obj, condition_of, dig, has_condition, set_condition
from covey.api.resources import LEADER_WORKER_SETS
from covey.controllers.common.sets.members import Census
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.steps import Reason, Step, Wait
from covey.controllers.common.sets.sync import Scene
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.reconcile.actions import InOrder, Record, set_status

_STAGES = {  # condition: reason, message
    "Available": ("AllGroupsReady", "All replicas are ready"),
    "Progressing": ("GroupsProgressing", "Replicas are progressing"),
    "UpdateInProgress": ("GroupsUpdating", "Rolling Upgrade is in progress"),
}
_PROBLEMS = (Reason.NAME_CONFLICT, Reason.INVALID_SPEC)


def report(scene: Scene[LeaderWorkerSet], waits: Sequence[Wait]) -> Iterator[Step]:
    lws, spec = scene.obj, scene.spec
    census = scene.roster.census(spec.revision, scene.now)
    stages = _stages(spec, census)
    conditions = dig(lws, "status", "conditions", default=[])
    for condition in _conditions(lws, stages, waits):
        condition["observedGeneration"] = lws["metadata"]["generation"]
        conditions = set_condition(conditions, condition, scene.now)
    counts = {
        "replicas": len(census.present),
        "readyReplicas": len(census.ready),
        "updatedReplicas": len(census.updated),
    }
    status = {
        "observedGeneration": lws["metadata"]["generation"],
        "hpaPodSelector": str(spec.leaders),
        "conditions": conditions,
        **{field: count for field, count in counts.items() if count},
    }
    if write := set_status(LEADER_WORKER_SETS, lws, status):
        progress = f"with {len(census.ready)} groups ready of total {spec.replicas} groups"
        begun = [_STAGES[stage] for stage in stages if not has_condition(lws, stage)]
        yield InOrder([*write, *(Record(lws, reason, f"{text}, {progress}") for reason, text in begun)])


def _stages(spec: LeaderWorkerSet, census: Census) -> tuple[str, ...]:
    if census.outdated & Ordinals.span(spec.partition, spec.replicas):
        return ("UpdateInProgress", "Progressing")
    return ("Progressing",) if spec.desired - census.ready or not spec.valid else ("Available",)


def _conditions(lws: Obj, stages: Sequence[str], waits: Sequence[Wait]) -> Iterator[Obj]:
    """As upstream, a condition appears when it first holds, and stays."""
    for stage, (reason, message) in _STAGES.items():
        if stage in stages or condition_of(lws, stage):
            yield {"type": stage, "status": str(stage in stages), "reason": reason, "message": message}
    for problem in _PROBLEMS:
        if wait := next((wait for wait in waits if wait.reason is problem), None):
            yield {"type": problem.value, "status": "True", "reason": problem.value, "message": str(wait)}
        elif condition_of(lws, problem):
            yield {"type": problem.value, "status": "False", "reason": "Resolved", "message": "Resolved"}
