"""Validates PodDisruptionBudget objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.formats import path_segment_problem
from covey.api.validation.int_or_percent import validate_count_or_percent
from covey.api.validation.metadata import validate_selector
from covey.api.validation.report import Report


def validate_pod_disruption_budget(obj: Obj, _: Obj | None, report: Report) -> None:
    spec = obj["spec"]
    if "minAvailable" in spec and "maxUnavailable" in spec:
        report.invalid("spec", spec, "minAvailable and maxUnavailable cannot be both set")
    for field in ("minAvailable", "maxUnavailable"):
        validate_count_or_percent(spec, field, "spec", report)
    validate_selector(spec.get("selector", {}), "spec.selector", report)
    report.check_enum(spec, "unhealthyPodEvictionPolicy", "spec", ("AlwaysAllow", "IfHealthyBudget"))


VALIDATION = Validation(validate_pod_disruption_budget, name=path_segment_problem)
