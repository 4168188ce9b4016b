"""Validates ControllerRevision objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.report import Report


def validate_controller_revision(obj: Obj, old: Obj | None, report: Report) -> None:
    report.check_required(obj, "data", "")
    report.check_minimum(obj, "revision", "")
    if old:
        report.check_immutable(obj, old, "data", "")


VALIDATION = Validation(validate_controller_revision)
