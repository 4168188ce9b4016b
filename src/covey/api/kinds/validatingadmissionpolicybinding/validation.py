"""Validates ValidatingAdmissionPolicyBinding objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.validatingadmissionpolicy.validation import RULE_FIELDS
from covey.api.objects import Obj
from covey.api.validation.admission_registration import validate_criteria
from covey.api.validation.metadata import validate_selector
from covey.api.validation.report import Report, items_with_paths


def validate_binding(binding: Obj, _old: Obj | None, report: Report) -> None:
    spec = binding["spec"]
    report.check_required(spec, "policyName", "spec")
    if (reference := spec.get("paramRef")) is not None:
        if ("name" in reference) == ("selector" in reference):
            report.required("spec.paramRef", "one of name or selector must be specified")
        validate_selector(reference.get("selector", {}), "spec.paramRef.selector", report)
        report.check_required(reference, "parameterNotFoundAction", "spec.paramRef")
        report.check_enum(reference, "parameterNotFoundAction", "spec.paramRef", ("Deny", "Allow"))
    if "matchResources" in spec:
        validate_criteria(spec["matchResources"], "spec.matchResources", RULE_FIELDS, report)
    report.check_required(spec, "validationActions", "spec")
    for action, path in items_with_paths(spec, "validationActions", "spec"):
        report.check_enum({path: action}, path, "", ("Audit", "Deny", "Warn"))
    if {"Deny", "Warn"} <= set(actions := spec.get("validationActions", ())):
        report.invalid("spec.validationActions", actions, "must not contain both Deny and Warn")


VALIDATION = Validation(validate_binding)
