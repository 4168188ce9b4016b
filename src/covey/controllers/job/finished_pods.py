"""Counts each finished pod exactly once, whenever the controller dies and whoever deletes the pod.

A pod's UID is first listed in the status, then its finalizer goes, and only then is it added to a counter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from covey.api.objects import Obj, dig, is_terminating, uid_of
from covey.api.pods import is_finished, phase_of
from covey.controllers.job.completion_indexes import format_indexes, parse_indexes
from covey.controllers.job.pod_failure_policy import match_failure_policy
from covey.controllers.job.pods import (
    earlier_failures,
    has_failed,
    has_tracking_finalizer,
    index_of,
    is_indexed,
)


@dataclass(slots=True)
class FinishedPods:
    counted: dict[str, int]
    uncounted: dict[str, list[str]]
    completed_indexes: set[int]
    failed_indexes: set[int]
    #: Pods that may lose their finalizer once these counts are in the status.
    recorded: list[Obj] = field(default_factory=list)
    #: Failures that are not recorded yet, since the pod carries its index's count until it is replaced.
    deferred_failures: int = 0
    fail_job_message: str = ""

    @property
    def succeeded(self) -> int:
        return len(self.completed_indexes) or self.counted["succeeded"] + len(self.uncounted["succeeded"])

    @property
    def failed(self) -> int:
        return self.counted["failed"] + len(self.uncounted["failed"]) + self.deferred_failures

    def status_fields(self, job: Obj) -> Obj:
        fields = {**self.counted, "completedIndexes": format_indexes(self.completed_indexes)}
        if is_indexed(job):
            fields["succeeded"] = len(self.completed_indexes)
        status: Obj = {name: value for name, value in fields.items() if value}
        status["uncountedTerminatedPods"] = {name: uids for name, uids in self.uncounted.items() if uids}
        if "backoffLimitPerIndex" in job["spec"]:
            status["failedIndexes"] = format_indexes(self.failed_indexes)
        return status


def count_finished_pods(job: Obj, pods: Sequence[Obj], *, is_ending: bool) -> FinishedPods:
    status, completions = job.get("status") or {}, job["spec"].get("completions", 0)
    tracked = {uid_of(pod): pod for pod in pods if has_tracking_finalizer(pod)}
    listed = {n: dig(status, "uncountedTerminatedPods", n, default=[]) for n in ("succeeded", "failed")}
    finished = FinishedPods(
        {
            name: status.get(name, 0) + sum(uid not in tracked for uid in uids)
            for name, uids in listed.items()
        },
        {name: [uid for uid in uids if uid in tracked] for name, uids in listed.items()},
        parse_indexes(status.get("completedIndexes", ""), completions),
        parse_indexes(status.get("failedIndexes", ""), completions),
    )
    known = {*listed["succeeded"], *listed["failed"]}
    running = {index_of(pod) for pod in pods if not is_finished(pod) and not is_terminating(pod)}
    for uid, pod in tracked.items():
        if uid in known:
            finished.recorded.append(pod)
        elif phase_of(pod) == "Succeeded":
            _count_success(finished, pod, job)
        elif has_failed(pod, job):
            _count_failure(finished, pod, job, is_replaced=is_ending or index_of(pod) in running)
    finished.failed_indexes -= finished.completed_indexes
    return finished


def _count_success(finished: FinishedPods, pod: Obj, job: Obj) -> None:
    finished.recorded.append(pod)
    if not is_indexed(job):
        finished.uncounted["succeeded"].append(uid_of(pod))
    elif (index := index_of(pod)) is not None and index < job["spec"]["completions"]:
        finished.completed_indexes.add(index)


def _count_failure(finished: FinishedPods, pod: Obj, job: Obj, *, is_replaced: bool) -> None:
    matched, index = match_failure_policy(pod, job), index_of(pod)
    counts = matched.action != "Ignore"
    if matched.action == "FailJob":
        finished.fail_job_message = finished.fail_job_message or matched.message
    limit = job["spec"].get("backoffLimitPerIndex")
    if limit is not None and index is not None and index < job["spec"]["completions"]:
        if matched.action == "FailIndex" or (counts and earlier_failures(pod) >= limit):
            finished.failed_indexes.add(index)
        if not (is_replaced or index in finished.failed_indexes or index in finished.completed_indexes):
            finished.deferred_failures += counts
            return
    finished.recorded.append(pod)
    if counts:
        finished.uncounted["failed"].append(uid_of(pod))
