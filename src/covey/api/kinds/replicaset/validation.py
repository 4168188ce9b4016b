"""Validates ReplicaSet objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.validation import check_template
from covey.api.objects import Obj
from covey.api.validation.metadata import check_template_selector
from covey.api.validation.report import Report


def check_replicated_spec(spec: Obj, noun: str, report: Report, claims: frozenset[str] = frozenset()) -> None:
    for field in ("replicas", "minReadySeconds"):
        report.at_least(spec, field, "spec")
    check_template_selector(spec, noun, report)
    check_template(spec["template"], "spec.template", report, claims=claims)


def check_replica_set(obj: Obj, old: Obj | None, report: Report) -> None:
    check_replicated_spec(obj["spec"], "deployment", report)
    if old:
        report.immutable(obj["spec"], old["spec"], "selector", "spec")


VALIDATION = Validation(check_replica_set)
