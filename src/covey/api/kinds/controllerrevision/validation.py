"""Validates ControllerRevision objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.report import Report


def check_revision(obj: Obj, old: Obj | None, report: Report) -> None:
    report.needs(obj, "data", "")
    report.at_least(obj, "revision", "")
    if old:
        report.immutable(obj, old, "data", "")


VALIDATION = Validation(check_revision)
