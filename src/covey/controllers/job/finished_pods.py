"""Counts each finished pod exactly once, whenever the controller dies and whoever deletes the pod.

A pod's UID is first listed in the status, then its finalizer goes, and only then is it added to a counter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from covey.api.objects import Obj, dig, is_terminating, uid_of
from covey.api.pods import is_finished, phase_of
from covey.controllers.job.completion_indexes import format_indexes, parse_indexes
from covey.controllers.job.pods import earlier_failures, has_failed, index_of, is_indexed, is_tracked, rule_on


@dataclass(slots=True)
class Tally:
    counted: dict[str, int]
    uncounted: dict[str, list[str]]
    completed_indexes: set[int]
    failed_indexes: set[int]
    #: Pods that may lose their finalizer once this tally is stored.
    settled: list[Obj] = field(default_factory=list)
    #: Failures that are not recorded yet, since the pod carries its index's count until it is replaced.
    held: int = 0
    fatal: str = ""

    @property
    def succeeded(self) -> int:
        return len(self.completed_indexes) or self.counted["succeeded"] + len(self.uncounted["succeeded"])

    @property
    def failed(self) -> int:
        return self.counted["failed"] + len(self.uncounted["failed"]) + self.held

    def status_fields(self, job: Obj) -> Obj:
        fields = {**self.counted, "completedIndexes": format_indexes(self.completed_indexes)}
        if is_indexed(job):
            fields["succeeded"] = len(self.completed_indexes)
        status: Obj = {name: value for name, value in fields.items() if value}
        status["uncountedTerminatedPods"] = {name: uids for name, uids in self.uncounted.items() if uids}
        if "backoffLimitPerIndex" in job["spec"]:
            status["failedIndexes"] = format_indexes(self.failed_indexes)
        return status


def take_tally(job: Obj, pods: Sequence[Obj], *, is_ending: bool) -> Tally:
    status, completions = job.get("status") or {}, job["spec"].get("completions", 0)
    tracked = {uid_of(pod): pod for pod in pods if is_tracked(pod)}
    listed = {n: dig(status, "uncountedTerminatedPods", n, default=[]) for n in ("succeeded", "failed")}
    tally = Tally(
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
            tally.settled.append(pod)
        elif phase_of(pod) == "Succeeded":
            _note_success(tally, pod, job)
        elif has_failed(pod, job):
            _note_failure(tally, pod, job, is_replaced=is_ending or index_of(pod) in running)
    tally.failed_indexes -= tally.completed_indexes
    return tally


def _note_success(tally: Tally, pod: Obj, job: Obj) -> None:
    tally.settled.append(pod)
    if not is_indexed(job):
        tally.uncounted["succeeded"].append(uid_of(pod))
    elif (index := index_of(pod)) is not None and index < job["spec"]["completions"]:
        tally.completed_indexes.add(index)


def _note_failure(tally: Tally, pod: Obj, job: Obj, *, is_replaced: bool) -> None:
    ruling, index = rule_on(pod, job), index_of(pod)
    counts = ruling.action != "Ignore"
    if ruling.action == "FailJob":
        tally.fatal = tally.fatal or ruling.message
    limit = job["spec"].get("backoffLimitPerIndex")
    if limit is not None and index is not None and index < job["spec"]["completions"]:
        if ruling.action == "FailIndex" or (counts and earlier_failures(pod) >= limit):
            tally.failed_indexes.add(index)
        if not (is_replaced or index in tally.failed_indexes or index in tally.completed_indexes):
            tally.held += counts
            return
    tally.settled.append(pod)
    if counts:
        tally.uncounted["failed"].append(uid_of(pod))
