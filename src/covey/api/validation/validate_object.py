"""Validates an object's metadata, and then applies the rules of its kind."""

from contextlib import suppress

from covey.api.errors import invalid
from covey.api.kinds.loader import Validation, validation_of
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.validation.metadata import validate_finalizer_domains, validate_metadata
from covey.api.validation.report import Report, ReportFull
from covey.api.validation.unsupported_fields import warn_about_annotations
from covey.api.verbs import Warn


def validate(resource: Resource, obj: Obj, old: Obj | None, subresource: str, warn: Warn) -> None:
    """Raises Invalid unless the decoded `obj` may replace `old`, which is None on create."""
    # events.k8s.io serves the same Events as the core group, but holds their names to the usual rule.
    rules = Validation() if resource.group == "events.k8s.io" else validation_of(resource)
    report = Report()
    with suppress(ReportFull):
        validate_metadata(obj["metadata"], old and old["metadata"], rules.name, report)
        if not resource.group:
            validate_finalizer_domains(obj["metadata"], report)
        if subresource == "status":
            if rules.status:
                rules.status(obj.get("status", {}), report)
        elif obj["metadata"].get("name") and rules.validate:
            rules.validate(obj, old, report)
        warn_about_annotations(obj["metadata"], "metadata", resource.kind, report)
    if report.errors:
        raise invalid(resource.group, resource.kind, obj["metadata"].get("name", ""), report.errors)
    if subresource:
        return
    if not resource.acted_on:
        warn(f"covey stores {resource.kind} objects but does not act on them")
        return
    for warning in report.warnings:
        warn(warning)
