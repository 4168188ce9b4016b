"""Validates Lease objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.report import Report


def check_lease(lease: Obj, _: Obj | None, report: Report) -> None:
    report.at_least(lease["spec"], "leaseDurationSeconds", "spec", 1)
    report.at_least(lease["spec"], "leaseTransitions", "spec")


VALIDATION = Validation(check_lease)
