"""Validates ValidatingAdmissionPolicy objects. The API server then compiles their expressions."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.admission_registration import validate_criteria, validate_match_conditions
from covey.api.validation.report import Report, items_with_paths

RULE_FIELDS = ("resourceRules", "excludeResourceRules")


def validate_policy(policy: Obj, _old: Obj | None, report: Report) -> None:
    spec = policy["spec"]
    report.check_enum(spec, "failurePolicy", "spec", ("Fail", "Ignore"))
    for field in ("apiVersion", "kind") if "paramKind" in spec else ():
        report.check_required(spec["paramKind"], field, "spec.paramKind")
    if "matchConstraints" in spec:
        validate_criteria(spec["matchConstraints"], "spec.matchConstraints", RULE_FIELDS, report)
        report.check_required(spec["matchConstraints"], "resourceRules", "spec.matchConstraints")
    else:
        report.required("spec.matchConstraints")
    validate_match_conditions(spec, "spec", report)
    if not (spec.get("validations") or spec.get("auditAnnotations")):
        report.required("spec.validations", "validations or auditAnnotations must contain at least one item")
    for variable, path in items_with_paths(spec, "variables", "spec"):
        report.check_required(
            variable,
            "name",
            path,
            lambda name: None if name.isidentifier() else "name is not a valid CEL identifier",
        )
        report.check_required(variable, "expression", path)
    for validation, path in items_with_paths(spec, "validations", "spec"):
        report.check_required(validation, "expression", path)
        report.check_enum(validation, "reason", path, ("Forbidden", "Invalid", "RequestEntityTooLarge"))
    if spec.get("auditAnnotations"):
        report.warn("spec.auditAnnotations", "covey has no audit log")


VALIDATION = Validation(validate_policy)
