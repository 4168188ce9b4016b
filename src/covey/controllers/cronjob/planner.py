"""Decides when a CronJob creates a Job, and which finished Jobs it deletes."""

from collections.abc import Iterator, Sequence

from covey.api.kinds.cronjob.schedule import Schedule, parse_schedule
from covey.api.objects import (
    Obj,
    dig,
    format_time,
    has_condition,
    is_terminating,
    name_of,
    namespace_of,
    owner_reference,
    parse_time,
    uid_of,
    without_nulls,
)
from covey.api.resources import CRON_JOBS, JOBS
from covey.api.verbs import Propagation
from covey.reconcile.actions import Action, Create, Delete, InOrder, Plan, RecordEvent, set_status

SCHEDULED_TIME = "batch.kubernetes.io/cronjob-scheduled-timestamp"
#: Set by `kubectl create job --from`. Such a Job counts in the history, but holds up no scheduled one.
_INSTANTIATE = "cronjob.kubernetes.io/instantiate"
_HISTORY_LIMITS = {"Complete": "successfulJobsHistoryLimit", "Failed": "failedJobsHistoryLimit"}


def schedule_of(cron_job: Obj) -> Schedule:
    """Raises ValueError for a schedule or a time zone that an earlier release stored unchecked."""
    return parse_schedule(cron_job["spec"]["schedule"], cron_job["spec"].get("timeZone", ""))


def due_time(cron_job: Obj, schedule: Schedule, now: float) -> float | None:
    """The latest scheduled time that has no Job yet and is within the deadline. Earlier ones are skipped."""
    due = schedule.last_between(_last_time(cron_job), now)
    deadline = cron_job["spec"].get("startingDeadlineSeconds")
    return None if due is None or (deadline is not None and now > due + deadline) else due


def next_time(cron_job: Obj, schedule: Schedule, now: float) -> float | None:
    last = _last_time(cron_job)
    return schedule.first_after(schedule.last_between(last, now) or last)


def _last_time(cron_job: Obj) -> float:
    return parse_time(
        dig(cron_job, "status", "lastScheduleTime") or cron_job["metadata"]["creationTimestamp"]
    )


def active_jobs(jobs: Sequence[Obj]) -> list[Obj]:
    return [
        job
        for job in sorted(jobs, key=name_of)
        if not any(has_condition(job, end) for end in _HISTORY_LIMITS)
        and not is_terminating(job)
        and dig(job, "metadata", "annotations", _INSTANTIATE) != "manual"
    ]


def plan_cron_job(cron_job: Obj, jobs: Sequence[Obj], now: float) -> Plan:
    active = active_jobs(jobs)
    status = _status(cron_job, jobs, active)
    if writes := set_status(CRON_JOBS, {"status": {}, **cron_job}, status):
        # The history is pruned only after this, since the status may be all that remembers a Job.
        return Plan([InOrder([*writes, *_completion_events(cron_job, jobs, active)])])
    actions = list(_prune_history(cron_job, jobs))
    if is_terminating(cron_job) or cron_job["spec"].get("suspend"):
        return Plan(actions)
    try:
        schedule = schedule_of(cron_job)
    except ValueError as error:
        message = f"unparseable schedule: {cron_job['spec']['schedule']!r} : {error}"
        return Plan(
            [*actions, RecordEvent(cron_job, "UnparseableSchedule", message, warning=True, once=True)]
        )
    if (due := due_time(cron_job, schedule, now)) is not None:
        actions.append(_start(cron_job, jobs, active, due))
    return Plan(actions, next_time(cron_job, schedule, now))


def _start(cron_job: Obj, jobs: Sequence[Obj], active: Sequence[Obj], due: float) -> Action:
    job, policy = _job_for(cron_job, due), cron_job["spec"].get("concurrencyPolicy")
    done = set_status(
        CRON_JOBS, cron_job, {**cron_job.get("status", {}), "lastScheduleTime": format_time(due)}
    )
    if any(name_of(each) == name_of(job) for each in jobs):  # a Job's name holds its minute
        return InOrder(done)
    if active and policy == "Forbid":
        message = "Not starting job because prior execution is running and concurrency policy is Forbid"
        return RecordEvent(cron_job, "JobAlreadyActive", message, once=True)
    replaced = [_delete(cron_job, each) for each in active if policy == "Replace"]
    created = RecordEvent(cron_job, "SuccessfulCreate", f"Created job {name_of(job)}")
    return InOrder([*replaced, Create(JOBS, job, cron_job), created, *done])


def _job_for(cron_job: Obj, due: float) -> Obj:
    template = cron_job["spec"]["jobTemplate"]
    metadata = {
        "name": f"{name_of(cron_job)}-{int(due) // 60}",
        "namespace": namespace_of(cron_job),
        "labels": dig(template, "metadata", "labels", default={}),
        "annotations": {
            **dig(template, "metadata", "annotations", default={}),
            SCHEDULED_TIME: format_time(due),
        },
        "ownerReferences": [owner_reference(cron_job)],
    }
    return {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "metadata": metadata, "spec": template["spec"]}


def _status(cron_job: Obj, jobs: Sequence[Obj], active: Sequence[Obj]) -> Obj:
    before = cron_job.get("status") or {}
    kind = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "namespace": namespace_of(cron_job)}
    successes = [before.get("lastSuccessfulTime"), *(dig(job, "status", "completionTime") for job in jobs)]
    status: Obj = without_nulls(
        {
            "active": [{**kind, "name": name_of(job), "uid": uid_of(job)} for job in active] or None,
            "lastScheduleTime": before.get("lastScheduleTime"),
            "lastSuccessfulTime": max(filter(None, successes), default=None),
        }
    )
    return status


def _completion_events(cron_job: Obj, jobs: Sequence[Obj], active: Sequence[Obj]) -> Iterator[Action]:
    ended = {each["uid"] for each in dig(cron_job, "status", "active", default=())} - set(map(uid_of, active))
    for job in jobs:
        for end in _HISTORY_LIMITS:
            if uid_of(job) in ended and has_condition(job, end):
                message = f"Saw completed job: {name_of(job)}, condition: {end}"
                yield RecordEvent(cron_job, "SawCompletedJob", message)


def _prune_history(cron_job: Obj, jobs: Sequence[Obj]) -> Iterator[Action]:
    for end, field in _HISTORY_LIMITS.items():
        finished = [job for job in jobs if has_condition(job, end) and not is_terminating(job)]
        finished.sort(key=lambda job: (job["status"].get("startTime", ""), name_of(job)), reverse=True)
        yield from (_delete(cron_job, job) for job in finished[cron_job["spec"][field] :])


def _delete(cron_job: Obj, job: Obj) -> Action:
    event = RecordEvent(cron_job, "SuccessfulDelete", f"Deleted job {name_of(job)}", once=True)
    return InOrder([Delete(JOBS, job, propagation=Propagation.BACKGROUND), event])
