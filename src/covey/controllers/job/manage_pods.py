"""Which pods a running Job starts and stops."""

from collections.abc import Sequence
from itertools import islice

from covey.api.objects import Obj
from covey.api.pods import is_finished, phase_of
from covey.api.resources import PODS
from covey.controllers.common.controller_ref import MOST_AT_ONCE
from covey.controllers.common.pod_control import most_expendable, remove_pod
from covey.controllers.job.finished_pods import Tally
from covey.controllers.job.pods import (
    build_pod,
    earlier_failures,
    ended_at,
    has_failed,
    has_stopped,
    index_of,
    is_indexed,
    is_tracked,
    rule_on,
    untrack,
    waits_for_terminating,
)
from covey.reconcile.actions import Create, Plan

_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 10, 600


def staff(job: Obj, pods: Sequence[Obj], active: Sequence[Obj], tally: Tally, now: float) -> Plan:
    wanted = _wanted(job, tally, len(active))
    if surplus := _surplus(job, active, wanted):
        # Untracked first: a pod that the Job itself stops is no failure.
        return Plan([remove_pod(pod, job, *([untrack(pod)] if is_tracked(pod) else [])) for pod in surplus])
    occupying = [pod for pod in pods if not has_stopped(pod)] if waits_for_terminating(job) else active
    # Doubling, so that a template which the server refuses costs one request a pass.
    count = min(wanted - len(occupying), len(pods) + 1, MOST_AT_ONCE)
    if count <= 0:
        return Plan()
    failed = [pod for pod in pods if has_failed(pod, job) and (is_tracked(pod) or is_finished(pod))]
    if "backoffLimitPerIndex" not in job["spec"]:
        last_success = max((ended_at(pod) for pod in pods if phase_of(pod) == "Succeeded"), default=0.0)
        recent = [at for pod in failed if (at := ended_at(pod)) > last_success]
        if recent and now < (due := max(recent) + _delay(len(recent))):
            return Plan(wake_at=due)
        failed = []
    if not is_indexed(job):
        return Plan([Create(PODS, build_pod(job, None), job)] * count)
    taken = {*map(index_of, occupying), *tally.completed_indexes, *tally.failed_indexes}
    return _start_indexes(job, taken, failed, count, now)


def _start_indexes(job: Obj, taken: set[int | None], failed: Sequence[Obj], count: int, now: float) -> Plan:
    """The lowest free indexes, leaving out those that wait after a failure of their own."""
    failures: dict[int | None, int] = {}
    due: dict[int | None, float] = {}
    for pod in sorted(failed, key=lambda pod: (earlier_failures(pod), ended_at(pod))):
        index = index_of(pod)
        failures[index] = earlier_failures(pod) + (rule_on(pod, job).action != "Ignore")
        due[index] = ended_at(pod) + _delay(earlier_failures(pod) + 1)
    free = (i for i in range(job["spec"]["completions"]) if i not in taken and due.get(i, now) <= now)
    return Plan(
        [Create(PODS, build_pod(job, index, failures.get(index, 0)), job) for index in islice(free, count)],
        min((at for index, at in due.items() if at > now and index not in taken), default=None),
    )


def _delay(failures: int) -> float:
    return min(_LONGEST_DELAY_SECONDS, _FIRST_DELAY_SECONDS * 2.0 ** min(failures - 1, 16))


def _wanted(job: Obj, tally: Tally, active: int) -> int:
    spec = job["spec"]
    parallelism: int = 0 if spec.get("suspend") else spec.get("parallelism", 1)
    if spec.get("completions") is None:  # a work queue: the first success means that it is drained
        return min(active, parallelism) if tally.succeeded else parallelism
    return max(0, min(parallelism, int(spec["completions"]) - tally.succeeded))


def _surplus(job: Obj, active: Sequence[Obj], wanted: int) -> list[Obj]:
    if is_indexed(job):
        seen: set[int] = set()
        misfits = []
        for pod in reversed(most_expendable(active, len(active))):
            index = index_of(pod)
            if index is None or index >= job["spec"]["completions"] or index in seen:
                misfits.append(pod)
            else:
                seen.add(index)
        if misfits:
            return misfits
    return most_expendable(active, min(len(active) - wanted, MOST_AT_ONCE)) if len(active) > wanted else []
