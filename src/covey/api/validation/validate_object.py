"""Validates an object's metadata, and then applies the rules of its kind."""

from contextlib import suppress

from covey.api.errors import invalid
from covey.api.kinds.loader import Validation, validation_of
from covey.api.objects import Obj, dig
from covey.api.resources import Resource
from covey.api.validation.decode_object import compiled_schema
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
        if resource.definition is not None:
            _validate_custom(resource, obj, old, report)
        elif subresource == "status":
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


def _validate_custom(resource: Resource, obj: Obj, old: Obj | None, report: Report) -> None:
    for error in compiled_schema(resource).errors(obj, old):
        report.add(error)
    for field in ("specReplicasPath", "statusReplicasPath"):
        path = dig(resource.custom, "subresources", "scale", field)
        replicas = path and dig(obj, *path.split(".")[1:])
        if replicas is not None and not (type(replicas) is int and 0 <= replicas < 2**31):
            report.invalid(path, replicas, "should be a non-negative integer")
