"""Computes the status of a DisaggregatedSet and of its scalers."""

from collections.abc import Iterator, Sequence

from covey.api.kinds.disaggregatedset.roles import ROLE, SET_NAME
from covey.api.objects import Obj, condition_of, dig, set_condition
from covey.api.resources import DISAGGREGATED_SETS, ROLE_SCALERS
from covey.api.well_known import LWS_WORKER_INDEX
from covey.controllers.common.sets.problem_conditions import problem_conditions
from covey.controllers.common.sets.steps import Wait
from covey.controllers.disaggregatedset.spec import View, count_in_status
from covey.reconcile.actions import Action, set_status

_GOAL = "have reached their desired replica count, ready and updated to the current revision"
_CONDITIONS = {  # one of the two is true: its reason and message
    "Available": ("AllRolesReady", f"All roles {_GOAL}"),
    "Progressing": ("RolloutInProgress", f"Not all roles {_GOAL}"),
}
_BOUND = {
    "type": "Ready",
    "status": "True",
    "reason": "Bound",
    "message": "Scaler bound to a live DisaggregatedSet role",
}


def sync_status(view: View, waits: Sequence[Wait], now: float) -> Iterator[Action]:
    counts, targets = {role: _counts(view, role) for role in view.spec.roles}, view.targets
    available = (
        targets is not None
        and not view.spec.error
        and all(set(counts[role].values()) == {targets[role] * view.spec.slices} for role in counts)
    )
    true = "Available" if available else "Progressing"
    reason, message = _CONDITIONS[true]
    conditions = [
        {"type": kind, "status": str(kind == true), "reason": reason, "message": message}
        for kind in _CONDITIONS
        if kind == true or condition_of(view.obj, kind)
    ]
    conditions += problem_conditions(view.obj, waits)
    roles = [{"name": role, **_without_zeros(each)} for role, each in counts.items()]
    yield from set_status(
        DISAGGREGATED_SETS, view.obj, _status(view.obj, conditions, now, roleStatuses=roles)
    )
    for role in view.scalers.keys() & counts:
        scaler, selector = (
            view.scalers[role],
            f"{SET_NAME}={view.spec.name},{ROLE}={role},{LWS_WORKER_INDEX}=0",
        )
        fields = _without_zeros({"selector": selector, "replicas": counts[role]["replicas"]})
        yield from set_status(ROLE_SCALERS, scaler, _status(scaler, [_BOUND], now, **fields))


def _counts(view: View, role: str) -> dict[str, int]:
    sets = view.sets_of(role)
    latest = [lws for lws in sets if view.place_of(lws)[1] == view.spec.revision]
    sources = {"replicas": sets, "readyReplicas": sets, "updatedReplicas": latest}
    return {field: sum(count_in_status(lws, field) for lws in some) for field, some in sources.items()}


def _without_zeros(fields: Obj) -> Obj:
    return {name: value for name, value in fields.items() if value}


def _status(obj: Obj, changed: Sequence[Obj], now: float, **fields: object) -> Obj:
    generation, conditions = obj["metadata"]["generation"], dig(obj, "status", "conditions", default=[])
    for condition in changed:
        conditions = set_condition(conditions, {**condition, "observedGeneration": generation}, now)
    return {"observedGeneration": generation, "conditions": conditions, **fields}
