"""Validates ReplicaSet objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.validation import validate_pod_template
from covey.api.objects import Obj
from covey.api.validation.metadata import validate_template_selector
from covey.api.validation.report import Report


def validate_replicated_spec(
    spec: Obj, noun: str, report: Report, claims: frozenset[str] = frozenset()
) -> None:
    """Validates the replicas, selector and pod template that all the `apps` workloads share."""
    for field in ("replicas", "minReadySeconds"):
        report.check_minimum(spec, field, "spec")
    validate_template_selector(spec, noun, report)
    validate_pod_template(spec["template"], "spec.template", report, claims=claims)


def validate_replica_set(obj: Obj, old: Obj | None, report: Report) -> None:
    validate_replicated_spec(obj["spec"], "deployment", report)
    if old:
        report.check_immutable(obj["spec"], old["spec"], "selector", "spec")


VALIDATION = Validation(validate_replica_set)
