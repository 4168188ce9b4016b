"""Which rules judge which kind."""

from contextlib import suppress

from covey.api.errors import invalid
from covey.api.kinds.loader import Validation, validation_of
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.validation.metadata import check_finalizer_domains, check_metadata
from covey.api.validation.report import Full, Report
from covey.api.validation.unsupported_fields import warn_of_annotations
from covey.api.verbs import Warn


def check(resource: Resource, obj: Obj, old: Obj | None, subresource: str, warn: Warn) -> None:
    """Raises Invalid unless `obj`, which `conform` has shaped, may replace `old` (None on create)."""
    # events.k8s.io serves the same Events as the core group, but holds their names to the usual rule.
    rules = Validation() if resource.group == "events.k8s.io" else validation_of(resource)
    report = Report()
    with suppress(Full):
        check_metadata(obj["metadata"], old and old["metadata"], rules.name, report)
        if not resource.group:
            check_finalizer_domains(obj["metadata"], report)
        if subresource == "status":
            if rules.status:
                rules.status(obj.get("status", {}), report)
        elif obj["metadata"].get("name") and rules.validate:
            rules.validate(obj, old, report)
        warn_of_annotations(obj["metadata"], "metadata", resource.kind, report)
    if report.errors:
        raise invalid(resource.group, resource.kind, obj["metadata"].get("name", ""), report.errors)
    if subresource:
        return
    if not resource.acted_on:
        warn(f"covey stores {resource.kind} objects but does not act on them")
        return
    for warning in report.warnings:
        warn(warning)
