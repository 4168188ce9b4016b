"""Which rules judge which kind."""

from contextlib import suppress

from covey.api.admission.metadata import check_metadata, path_segment_problem
from covey.api.admission.report import Full, Report
from covey.api.errors import invalid
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.verbs import Warn


def check(resource: Resource, obj: Obj, old: Obj | None, subresource: str, warn: Warn) -> None:
    """Raises Invalid unless `obj`, which `conform` has shaped, may replace `old` (None on create)."""
    report = Report()
    with suppress(Full):
        check_metadata(obj["metadata"], old and old["metadata"], path_segment_problem, report)
    if report.errors:
        raise invalid(resource.group, resource.kind, obj["metadata"].get("name", ""), report.errors)
    for warning in report.warnings:
        warn(warning)
