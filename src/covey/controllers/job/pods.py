"""Builds a Job's pods, and reads how they ended."""

from covey.api.objects import (
    Obj,
    annotations_of,
    condition_of,
    dig,
    is_terminating,
    labels_of,
    name_of,
    parse_time,
    with_metadata,
)
from covey.api.pods import container_statuses, is_finished, phase_of
from covey.api.quantities import parse_count
from covey.api.resources import PODS
from covey.controllers.common.patches import remove_finalizer
from covey.controllers.common.pod_control import pod_from_template
from covey.reconcile.actions import Patch

#: Keeps a finished pod until the Job's status has counted it.
TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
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
    finalizers = [each for each in pod["metadata"].get("finalizers", ()) if each != TRACKING_FINALIZER]
    pod = with_metadata(pod, finalizers=[*finalizers, TRACKING_FINALIZER])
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


def has_tracking_finalizer(pod: Obj) -> bool:
    return TRACKING_FINALIZER in (pod["metadata"].get("finalizers") or ())


def remove_tracking_finalizer(pod: Obj) -> Patch:
    return remove_finalizer(PODS, pod, TRACKING_FINALIZER)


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
