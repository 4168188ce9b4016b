"""Validates StorageClass objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.metadata import key_problem
from covey.api.validation.report import Report, items_with_paths


def validate_storage_class(obj: Obj, old: Obj | None, report: Report) -> None:
    report.check_required(obj, "provisioner", "", lambda name: key_problem(name.lower()))
    report.check_enum(obj, "reclaimPolicy", "", ("Delete", "Retain"))
    report.check_enum(obj, "volumeBindingMode", "", ("Immediate", "WaitForFirstConsumer"))
    for term, term_path in items_with_paths(obj, "allowedTopologies", ""):
        for requirement, path in items_with_paths(term, "matchLabelExpressions", term_path):
            report.check_required(requirement, "values", path)
            report.check_syntax(f"{path}.key", requirement.get("key", ""), key_problem)
    if old:
        for field in ("parameters", "provisioner", "reclaimPolicy"):
            if obj.get(field) != old.get(field):
                report.forbidden(field, f"updates to {field} are forbidden.")
        report.check_immutable(obj, old, "volumeBindingMode", "")
    for field in ("parameters", "mountOptions"):
        if obj.get(field):
            report.warn(field, "covey provisions a plain directory, and does not act on this field")


VALIDATION = Validation(validate_storage_class)
