"""Validates a write to a pod's `ephemeralcontainers` subresource."""

from contextlib import suppress

from covey.api.errors import invalid
from covey.api.kinds.pod.ephemeral_containers import validate_ephemeral_containers
from covey.api.objects import Obj, name_of
from covey.api.validation.report import Report, ReportFull, items_with_paths
from covey.api.validation.unsupported_fields import warn_about_container
from covey.api.verbs import Warn


def validate_ephemeral_update(new: Obj, old: Obj, warn: Warn) -> None:
    report = Report()
    with suppress(ReportFull):
        validate_ephemeral_containers(new["spec"], old["spec"], report)
    if report.errors:
        raise invalid("", "Pod", name_of(old), report.errors)
    for container, path in items_with_paths(new["spec"], "ephemeralContainers", "spec"):
        if container not in old["spec"].get("ephemeralContainers", ()):
            warn_about_container(container, path, report)
    for warning in report.warnings:
        warn(warning)
