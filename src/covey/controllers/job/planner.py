"""One step of a Job, from its start to its removal."""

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
from covey.controllers.job.completion import FINAL, Verdict, deadline_of, judge, standing_verdict
from covey.controllers.job.finished_pods import take_tally
from covey.controllers.job.manage_pods import staff
from covey.controllers.job.pods import has_stopped, is_tracked, untrack
from covey.reconcile.actions import Action, Delete, InOrder, Plan, Record, set_status

_THIS_CONTROLLER = "kubernetes.io/job-controller"
_SUSPENSION = {
    True: ("JobSuspended", "Suspended", "Job suspended"),
    False: ("JobResumed", "Resumed", "Job resumed"),
}


def plan_job(job: Obj, pods: Sequence[Obj], now: float) -> Plan:
    """Pods are touched only once the stored status is current, so that nothing they say is lost."""
    if job["spec"].get("managedBy", _THIS_CONTROLLER) != _THIS_CONTROLLER:
        return Plan()
    if is_terminating(job) or _final_condition(job):
        return _retire(job, pods, now)
    active = [pod for pod in pods if not is_finished(pod) and not is_terminating(pod)]
    verdict = standing_verdict(job)
    tally = take_tally(job, pods, is_ending=verdict is not None)
    verdict = verdict or judge(job, tally, active, now)
    before = job.get("status") or {}
    status = {field: before[field] for field in ("startTime", "conditions") if field in before}
    status |= tally.status_fields(job) | ({"active": len(active)} if active else {})
    status["ready"] = sum(map(is_ready, active))
    status["terminating"] = sum(is_terminating(pod) and not has_stopped(pod) for pod in pods)
    if not job["spec"].get("suspend"):
        status.setdefault("startTime", format_time(now))
    if verdict:
        is_over = all(has_stopped(pod) and not is_tracked(pod) for pod in pods)
        told = _conclude(job, status, verdict, is_over, now)
    else:
        told = _note_suspension(job, status, now)
    if _without_zeros(status) != _without_zeros(before):
        return Plan([InOrder([*set_status(JOBS, job, status), *told])])
    actions: list[Action] = [untrack(pod) for pod in tally.settled]
    if verdict:
        return Plan([*actions, *(Delete(PODS, pod) for pod in active)])
    staffing = staff(job, pods, active, tally, now)
    wake_at = min(filter(None, (staffing.wake_at, deadline_of(job))), default=None)
    return Plan([*actions, *staffing.actions], wake_at)


def _without_zeros(status: Obj) -> Obj:
    return {field: value for field, value in status.items() if value}


def _final_condition(job: Obj) -> Obj | None:
    return next((condition_of(job, kind) for kind in FINAL.values() if has_condition(job, kind)), None)


def _retire(job: Obj, pods: Sequence[Obj], now: float) -> Plan:
    actions: list[Action] = [untrack(pod) for pod in pods if is_tracked(pod)]
    ttl, finished = (
        job["spec"].get("ttlSecondsAfterFinished"),
        dig(_final_condition(job), "lastTransitionTime"),
    )
    if ttl is None or not finished or is_terminating(job):
        return Plan(actions)
    if now < (due := parse_time(finished) + ttl):
        return Plan(actions, due)
    return Plan([*actions, Delete(JOBS, job, propagation=Propagation.FOREGROUND, if_unchanged=True)])


def _conclude(job: Obj, status: Obj, verdict: Verdict, is_over: bool, now: float) -> list[Action]:
    """Adds the verdict to `status`, and returns the event to record."""
    if not has_condition(job, verdict.kind):
        _set(status, verdict.kind, True, verdict.reason, verdict.message, now)
    if not is_over:
        return []
    status.setdefault("startTime", format_time(now))
    _set(status, FINAL[verdict.kind], True, verdict.reason, verdict.message, now)
    if FINAL[verdict.kind] == "Failed":
        return [Record(job, verdict.reason, verdict.message, warning=True)]
    status["completionTime"] = format_time(now)
    return [Record(job, "Completed", "Job completed")]


def _note_suspension(job: Obj, status: Obj, now: float) -> list[Action]:
    """Adds a change of suspension to `status`, and returns the event to record."""
    suspended = bool(job["spec"].get("suspend"))
    if suspended == has_condition(job, "Suspended"):
        return []
    reason, event, message = _SUSPENSION[suspended]
    _set(status, "Suspended", suspended, reason, message, now)
    if not suspended:
        status["startTime"] = format_time(now)  # the deadline starts afresh
    return [Record(job, event, message)]


def _set(status: Obj, kind: str, holds: bool, reason: str, message: str, now: float) -> None:
    condition = {"type": kind, "status": str(holds), "reason": reason, "message": message}
    condition["lastProbeTime"] = format_time(now)
    status["conditions"] = set_condition(status.get("conditions"), condition, now)
