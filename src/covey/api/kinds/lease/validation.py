"""Validates Lease objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.report import Report


def validate_lease(lease: Obj, _: Obj | None, report: Report) -> None:
    report.check_minimum(lease["spec"], "leaseDurationSeconds", "spec", 1)
    report.check_minimum(lease["spec"], "leaseTransitions", "spec")


VALIDATION = Validation(validate_lease)
