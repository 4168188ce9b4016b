"""The columns that `kubectl get` prints for the Job kind."""

from covey.api.columns import AGE, NAME, Column, age, computed_column, container_columns, selector_column
from covey.api.objects import Obj, dig, has_condition, is_terminating, parse_time


def _job_status(job: Obj) -> str:
    for kind in ("Complete", "Failed"):
        if has_condition(job, kind):
            return kind
    if is_terminating(job):
        return "Terminating"
    passing = ("Suspended", "FailureTarget", "SuccessCriteriaMet")
    return next((kind for kind in passing if has_condition(job, kind)), "Running")


def _job_completions(job: Obj) -> str:
    done, parallelism = dig(job, "status", "succeeded", default=0), dig(job, "spec", "parallelism", default=0)
    wanted = dig(job, "spec", "completions", default=f"1 of {parallelism}" if parallelism > 1 else 1)
    return f"{done}/{wanted}"


def _job_duration(job: Obj, now: float) -> str:
    start, end = dig(job, "status", "startTime"), dig(job, "status", "completionTime")
    return age(start, parse_time(end) if end else now) if start else ""


COLUMNS = [
    NAME,
    computed_column("Status", _job_status),
    computed_column("Completions", _job_completions),
    Column("Duration", _job_duration),
    AGE,
    *container_columns("spec"),
    selector_column("spec"),
]
