"""Decides a Job's next step, as upstream's `syncJob` does, and applies `ttlSecondsAfterFinished`."""

from collections.abc import Sequence

from covey.api.objects import (
    Obj,
    condition_of,
    dig,
    format_time,
    has_condition,
    is_terminating,
    parse_time,
    set_condition,
)
from covey.api.pods import is_finished, is_ready
from covey.api.resources import JOBS, PODS
from covey.api.verbs import Propagation
from covey.controllers.job.completion import (
    FINAL_CONDITIONS,
    Outcome,
    deadline_of,
    evaluate_job,
    recorded_outcome,
)
from covey.controllers.job.finished_pods import count_finished_pods
from covey.controllers.job.manage_pods import manage_pods
from covey.controllers.job.pods import has_stopped, has_tracking_finalizer, remove_tracking_finalizer
from covey.reconcile.actions import Action, Delete, InOrder, Plan, RecordEvent, set_status

_THIS_CONTROLLER = "kubernetes.io/job-controller"
_SUSPENSION = {
    True: ("JobSuspended", "Suspended", "Job suspended"),
    False: ("JobResumed", "Resumed", "Job resumed"),
}


def plan_job(job: Obj, pods: Sequence[Obj], now: float) -> Plan:
    """Writes the status first, and changes pods only once it is current, so that no result is lost."""
    if job["spec"].get("managedBy", _THIS_CONTROLLER) != _THIS_CONTROLLER:
        return Plan()
    if is_terminating(job) or _final_condition(job):
        return _clean_up(job, pods, now)
    active = [pod for pod in pods if not is_finished(pod) and not is_terminating(pod)]
    outcome = recorded_outcome(job)
    finished = count_finished_pods(job, pods, is_ending=outcome is not None)
    outcome = outcome or evaluate_job(job, finished, active, now)
    before = job.get("status") or {}
    status = {field: before[field] for field in ("startTime", "conditions") if field in before}
    status |= finished.status_fields(job) | ({"active": len(active)} if active else {})
    status["ready"] = sum(map(is_ready, active))
    status["terminating"] = sum(is_terminating(pod) and not has_stopped(pod) for pod in pods)
    if not job["spec"].get("suspend"):
        status.setdefault("startTime", format_time(now))
    if outcome:
        is_over = all(has_stopped(pod) and not has_tracking_finalizer(pod) for pod in pods)
        event = _set_outcome(job, status, outcome, is_over, now)
    else:
        event = _set_suspended(job, status, now)
    if _without_zeros(status) != _without_zeros(before):
        return Plan([InOrder([*set_status(JOBS, job, status), *event])])
    actions: list[Action] = [remove_tracking_finalizer(pod) for pod in finished.recorded]
    if outcome:
        return Plan([*actions, *(Delete(PODS, pod) for pod in active)])
    pod_plan = manage_pods(job, pods, active, finished, now)
    wake_at = min(filter(None, (pod_plan.wake_at, deadline_of(job))), default=None)
    return Plan([*actions, *pod_plan.actions], wake_at)


def _without_zeros(status: Obj) -> Obj:
    return {field: value for field, value in status.items() if value}


def _final_condition(job: Obj) -> Obj | None:
    return next(
        (condition_of(job, kind) for kind in FINAL_CONDITIONS.values() if has_condition(job, kind)), None
    )


def _clean_up(job: Obj, pods: Sequence[Obj], now: float) -> Plan:
    actions: list[Action] = [remove_tracking_finalizer(pod) for pod in pods if has_tracking_finalizer(pod)]
    ttl, finished_at = (
        job["spec"].get("ttlSecondsAfterFinished"),
        dig(_final_condition(job), "lastTransitionTime"),
    )
    if ttl is None or not finished_at or is_terminating(job):
        return Plan(actions)
    if now < (due := parse_time(finished_at) + ttl):
        return Plan(actions, due)
    return Plan([*actions, Delete(JOBS, job, propagation=Propagation.FOREGROUND, if_unchanged=True)])


def _set_outcome(job: Obj, status: Obj, outcome: Outcome, is_over: bool, now: float) -> list[Action]:
    """Adds the outcome's conditions to `status`, and returns the event to record."""
    if not has_condition(job, outcome.kind):
        _set_condition(status, outcome.kind, True, outcome.reason, outcome.message, now)
    if not is_over:
        return []
    status.setdefault("startTime", format_time(now))
    _set_condition(status, FINAL_CONDITIONS[outcome.kind], True, outcome.reason, outcome.message, now)
    if FINAL_CONDITIONS[outcome.kind] == "Failed":
        return [RecordEvent(job, outcome.reason, outcome.message, warning=True)]
    status["completionTime"] = format_time(now)
    return [RecordEvent(job, "Completed", "Job completed")]


def _set_suspended(job: Obj, status: Obj, now: float) -> list[Action]:
    """Adds a change of suspension to `status`, and returns the event to record."""
    suspended = bool(job["spec"].get("suspend"))
    if suspended == has_condition(job, "Suspended"):
        return []
    reason, event, message = _SUSPENSION[suspended]
    _set_condition(status, "Suspended", suspended, reason, message, now)
    if not suspended:
        status["startTime"] = format_time(now)  # the deadline starts afresh
    return [RecordEvent(job, event, message)]


def _set_condition(status: Obj, kind: str, holds: bool, reason: str, message: str, now: float) -> None:
    condition = {"type": kind, "status": str(holds), "reason": reason, "message": message}
    condition["lastProbeTime"] = format_time(now)
    status["conditions"] = set_condition(status.get("conditions"), condition, now)
