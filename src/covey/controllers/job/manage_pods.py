"""Decides which pods a running Job creates and deletes, as upstream's `manageJob` does."""

from collections.abc import Sequence
from itertools import islice

from covey.api.objects import Obj
from covey.api.pods import is_finished, phase_of
from covey.api.resources import PODS
from covey.controllers.common.pod_control import MAX_PODS_PER_SYNC, delete_pod, pods_to_delete
from covey.controllers.job.finished_pods import FinishedPods
from covey.controllers.job.pod_failure_policy import match_failure_policy
from covey.controllers.job.pods import (
    build_pod,
    earlier_failures,
    ended_at,
    has_failed,
    has_stopped,
    has_tracking_finalizer,
    index_of,
    is_indexed,
    remove_tracking_finalizer,
    waits_for_terminating,
)
from covey.reconcile.actions import Create, Plan

_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 10, 600


def manage_pods(
    job: Obj, pods: Sequence[Obj], active: Sequence[Obj], finished: FinishedPods, now: float
) -> Plan:
    wanted = _wanted(job, finished, len(active))
    if surplus := _surplus(job, active, wanted):
        # The finalizer is removed first, so that a pod which the Job deletes does not count as failed.
        return Plan(
            [
                delete_pod(
                    pod, job, *([remove_tracking_finalizer(pod)] if has_tracking_finalizer(pod) else [])
                )
                for pod in surplus
            ]
        )
    unfinished = [pod for pod in pods if not has_stopped(pod)] if waits_for_terminating(job) else active
    # Slow start: batches double, so a template that the server refuses costs one request a pass.
    count = min(wanted - len(unfinished), len(pods) + 1, MAX_PODS_PER_SYNC)
    if count <= 0:
        return Plan()
    failed = [
        pod for pod in pods if has_failed(pod, job) and (has_tracking_finalizer(pod) or is_finished(pod))
    ]
    if "backoffLimitPerIndex" not in job["spec"]:
        last_success = max((ended_at(pod) for pod in pods if phase_of(pod) == "Succeeded"), default=0.0)
        recent = [at for pod in failed if (at := ended_at(pod)) > last_success]
        if recent and now < (due := max(recent) + _backoff(len(recent))):
            return Plan(wake_at=due)
        failed = []
    if not is_indexed(job):
        return Plan([Create(PODS, build_pod(job, None), job)] * count)
    taken = {*map(index_of, unfinished), *finished.completed_indexes, *finished.failed_indexes}
    return _start_indexes(job, taken, failed, count, now)


def _start_indexes(job: Obj, taken: set[int | None], failed: Sequence[Obj], count: int, now: float) -> Plan:
    """Starts the lowest free indexes, except those that are in back-off after a failure."""
    failures: dict[int | None, int] = {}
    due: dict[int | None, float] = {}
    for pod in sorted(failed, key=lambda pod: (earlier_failures(pod), ended_at(pod))):
        index = index_of(pod)
        failures[index] = earlier_failures(pod) + (match_failure_policy(pod, job).action != "Ignore")
        due[index] = ended_at(pod) + _backoff(earlier_failures(pod) + 1)
    free = (i for i in range(job["spec"]["completions"]) if i not in taken and due.get(i, now) <= now)
    return Plan(
        [Create(PODS, build_pod(job, index, failures.get(index, 0)), job) for index in islice(free, count)],
        min((at for index, at in due.items() if at > now and index not in taken), default=None),
    )


def _backoff(failures: int) -> float:
    return min(_LONGEST_DELAY_SECONDS, _FIRST_DELAY_SECONDS * 2.0 ** min(failures - 1, 16))


def _wanted(job: Obj, finished: FinishedPods, active: int) -> int:
    spec = job["spec"]
    parallelism: int = 0 if spec.get("suspend") else spec.get("parallelism", 1)
    if spec.get("completions") is None:  # a work queue: the first success means that it is drained
        return min(active, parallelism) if finished.succeeded else parallelism
    return max(0, min(parallelism, int(spec["completions"]) - finished.succeeded))


def _surplus(job: Obj, active: Sequence[Obj], wanted: int) -> list[Obj]:
    if is_indexed(job):
        seen: set[int] = set()
        invalid = []
        for pod in reversed(pods_to_delete(active, len(active))):
            index = index_of(pod)
            if index is None or index >= job["spec"]["completions"] or index in seen:
                invalid.append(pod)
            else:
                seen.add(index)
        if invalid:
            return invalid
    return (
        pods_to_delete(active, min(len(active) - wanted, MAX_PODS_PER_SYNC)) if len(active) > wanted else []
    )
