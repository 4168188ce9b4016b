"""A Job's pods: building them, and reading how they ended."""

from typing import NamedTuple

from covey.api.objects import (
    Obj,
    annotations_of,
    condition_of,
    dig,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    parse_time,
    with_metadata,
)
from covey.api.pods import container_statuses, is_finished, phase_of
from covey.api.quantities import parse_count
from covey.api.resources import PODS
from covey.controllers.common.controller_ref import pod_from_template
from covey.reconcile.actions import Patch

#: Keeps a finished pod until the Job's status has counted it.
TRACKING = "batch.kubernetes.io/job-tracking"
INDEX = "batch.kubernetes.io/job-completion-index"
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
_INDEX_VARIABLE = {
    "name": "JOB_COMPLETION_INDEX",
    "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": f"metadata.labels['{INDEX}']"}},
}
_LONGEST_PREFIX = 58


def is_indexed(job: Obj) -> bool:
    return bool(job["spec"].get("completionMode") == "Indexed")


def build_pod(job: Obj, index: int | None, failures: int = 0) -> Obj:
    pod = pod_from_template(job, f"{name_of(job)}-")
    finalizers = [each for each in pod["metadata"].get("finalizers", ()) if each != TRACKING]
    pod = with_metadata(pod, finalizers=[*finalizers, TRACKING])
    if index is None:
        return pod
    annotations = {**annotations_of(pod), INDEX: str(index)}
    if "backoffLimitPerIndex" in job["spec"]:
        annotations[INDEX_FAILURES] = str(failures)
    suffix = f"-{index}-"
    prefix = name_of(job)[: _LONGEST_PREFIX - len(suffix)] + suffix
    pod = with_metadata(
        pod, generateName=prefix, annotations=annotations, labels={**labels_of(pod), INDEX: str(index)}
    )
    spec = {**pod["spec"], "hostname": f"{name_of(job)}-{index}"}
    for field in spec.keys() & {"containers", "initContainers"}:
        spec[field] = [_with_index_variable(container) for container in spec[field]]
    return {**pod, "spec": spec}


def _with_index_variable(container: Obj) -> Obj:
    variables = container.get("env") or []
    if any(each["name"] == _INDEX_VARIABLE["name"] for each in variables):
        return container
    return {**container, "env": [*variables, _INDEX_VARIABLE]}


def index_of(pod: Obj) -> int | None:
    return parse_count(annotations_of(pod).get(INDEX, ""))


def earlier_failures(pod: Obj) -> int:
    return parse_count(annotations_of(pod).get(INDEX_FAILURES, "")) or 0


def is_tracked(pod: Obj) -> bool:
    return TRACKING in (pod["metadata"].get("finalizers") or ())


def untrack(pod: Obj) -> Patch:
    rest = [each for each in pod["metadata"]["finalizers"] if each != TRACKING]
    version = pod["metadata"]["resourceVersion"]
    return Patch(PODS, key_of(pod), {"metadata": {"resourceVersion": version, "finalizers": rest or None}})


def waits_for_terminating(job: Obj) -> bool:
    return job["spec"].get("podReplacementPolicy") == "Failed" or "podFailurePolicy" in job["spec"]


def has_stopped(pod: Obj) -> bool:
    """A pod that is deleted with no grace left may never be given a final phase."""
    return is_finished(pod) or pod["metadata"].get("deletionGracePeriodSeconds") == 0


def has_failed(pod: Obj, job: Obj) -> bool:
    is_lost = has_stopped(pod) or (is_terminating(pod) and not waits_for_terminating(job))
    return is_lost and phase_of(pod) != "Succeeded"


def ended_at(pod: Obj) -> float:
    metadata = pod["metadata"]
    stamps = [dig(each, "state", "terminated", "finishedAt") for each in container_statuses(pod)]
    if stamps and all(stamps):
        return max(map(parse_time, stamps))
    if is_terminating(pod):
        return parse_time(metadata["deletionTimestamp"]) - int(metadata.get("deletionGracePeriodSeconds", 0))
    return parse_time(dig(condition_of(pod, "Ready"), "lastTransitionTime") or metadata["creationTimestamp"])


class Ruling(NamedTuple):
    action: str  # Count, Ignore, FailIndex or FailJob
    message: str = ""


def rule_on(pod: Obj, job: Obj) -> Ruling:
    """What the first matching rule of `podFailurePolicy` makes of a failed pod."""
    for number, rule in enumerate(dig(job, "spec", "podFailurePolicy", "rules", default=())):
        if cause := _exit_code_match(pod, rule.get("onExitCodes")) or _condition_match(pod, rule):
            return Ruling(rule["action"], f"{cause} matching {rule['action']} rule at index {number}")
    return Ruling("Count")


def _exit_code_match(pod: Obj, wanted: Obj | None) -> str | None:
    for container in container_statuses(pod) if wanted else ():
        code, name = dig(container, "state", "terminated", "exitCode"), container["name"]
        is_listed = code in dig(wanted, "values", default=())
        applies = code and dig(wanted, "containerName", default=name) == name
        if applies and is_listed == (dig(wanted, "operator") == "In"):
            return f"Container {name} for pod {key_of(pod)} failed with exit code {code}"
    return None


def _condition_match(pod: Obj, rule: Obj) -> str | None:
    for pattern in rule.get("onPodConditions") or ():
        if dig(condition_of(pod, pattern["type"]), "status") == pattern.get("status", "True"):
            return f"Pod {key_of(pod)} has condition {pattern['type']}"
    return None
