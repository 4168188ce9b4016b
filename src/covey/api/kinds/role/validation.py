"""Validates Role objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.formats import path_segment_problem
from covey.api.validation.metadata import validate_selector
from covey.api.validation.report import Report, items_with_paths


def validate_role(role: Obj, _: Obj | None, report: Report) -> None:
    for rule, path in items_with_paths(role, "rules", ""):
        if not rule["verbs"]:
            report.required(f"{path}.verbs", "verbs must contain at least one value")
        if "nonResourceURLs" not in rule:
            for field, noun in (("apiGroups", "api group"), ("resources", "resource")):
                if field not in rule:
                    report.required(f"{path}.{field}", f"resource rules must supply at least one {noun}")
        elif role["kind"] == "Role":
            detail = "namespaced rules cannot apply to non-resource URLs"
            report.invalid(f"{path}.nonResourceURLs", rule["nonResourceURLs"], detail)
        elif rule.keys() & {"apiGroups", "resources", "resourceNames"}:
            detail = "rules cannot apply to both regular resources and non-resource URLs"
            report.invalid(f"{path}.nonResourceURLs", rule["nonResourceURLs"], detail)
    for selector, path in items_with_paths(
        role.get("aggregationRule", {}), "clusterRoleSelectors", "aggregationRule"
    ):
        validate_selector(selector, path, report)


VALIDATION = Validation(validate_role, name=path_segment_problem)
