"""Validates DaemonSet objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.replicaset.validation import validate_replicated_spec
from covey.api.objects import Obj
from covey.api.validation.report import Report


def validate_daemon_set(obj: Obj, old: Obj | None, report: Report) -> None:
    validate_replicated_spec(obj["spec"], "daemonset", report)
    if old:
        report.check_immutable(obj["spec"], old["spec"], "selector", "spec")


VALIDATION = Validation(validate_daemon_set)
