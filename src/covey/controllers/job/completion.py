"""Decides whether a Job has failed or succeeded."""

from collections.abc import Sequence
from typing import NamedTuple

from covey.api.objects import Obj, condition_of, dig, has_condition, parse_time
from covey.api.pods import container_statuses
from covey.controllers.job.completion_indexes import parse_ranges
from covey.controllers.job.finished_pods import FinishedPods

#: The condition set at once, and the one that follows when no pod is left running.
FINAL_CONDITIONS = {"FailureTarget": "Failed", "SuccessCriteriaMet": "Complete"}


class Outcome(NamedTuple):
    kind: str
    reason: str
    message: str


def recorded_outcome(job: Obj) -> Outcome | None:
    for kind in FINAL_CONDITIONS:
        if has_condition(job, kind) and (condition := condition_of(job, kind)):
            return Outcome(kind, condition.get("reason", ""), condition.get("message", ""))
    return None


def deadline_of(job: Obj) -> float | None:
    seconds, started = job["spec"].get("activeDeadlineSeconds"), dig(job, "status", "startTime")
    if seconds is None or not started or job["spec"].get("suspend") or has_condition(job, "Suspended"):
        return None
    return parse_time(started) + int(seconds)


def evaluate_job(job: Obj, finished: FinishedPods, active: Sequence[Obj], now: float) -> Outcome | None:
    spec, deadline = job["spec"], deadline_of(job)
    completions, limit = spec.get("completions"), spec.get("backoffLimit", 6)
    failures = (
        (finished.fail_job_message, "PodFailurePolicy", finished.fail_job_message),
        (
            finished.failed > limit or _restarts(job, active) >= max(limit, 1),
            "BackoffLimitExceeded",
            "Job has reached the specified backoff limit",
        ),
        (deadline and deadline <= now, "DeadlineExceeded", "Job was active longer than specified deadline"),
        (
            len(finished.failed_indexes) > spec.get("maxFailedIndexes", len(finished.failed_indexes)),
            "MaxFailedIndexesExceeded",
            "Job has exceeded the specified maximal number of failed indexes",
        ),
        (
            finished.failed_indexes and len(finished.failed_indexes) + finished.succeeded >= completions,
            "FailedIndexes",
            "Job has failed indexes",
        ),
    )
    for applies, reason, message in failures:
        if applies:
            return Outcome("FailureTarget", reason, message)
    for number, rule in enumerate(dig(spec, "successPolicy", "rules", default=())):
        if _is_met(rule, finished.completed_indexes):
            return Outcome("SuccessCriteriaMet", "SuccessPolicy", f"Matched rules at index {number}")
    if not active and finished.succeeded >= (1 if completions is None else completions):
        return Outcome(
            "SuccessCriteriaMet", "CompletionsReached", "Reached expected number of succeeded pods"
        )
    return None


def _restarts(job: Obj, active: Sequence[Obj]) -> int:
    if dig(job, "spec", "template", "spec", "restartPolicy") != "OnFailure":
        return 0
    return sum(each.get("restartCount", 0) for pod in active for each in container_statuses(pod))


def _is_met(rule: Obj, completed: set[int]) -> bool:
    if "succeededIndexes" not in rule:
        return bool(len(completed) >= rule.get("succeededCount", 1))
    spans = parse_ranges(rule["succeededIndexes"])
    met = sum(any(index in span for span in spans) for index in completed)
    return bool(met >= max(1, rule.get("succeededCount", sum(map(len, spans)))))
