"""Validates DaemonSet objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.replicaset.validation import validate_replicated_spec
from covey.api.objects import Obj
from covey.api.validation.int_or_percent import is_zero, validate_count_or_percent
from covey.api.validation.report import Report


def validate_daemon_set(obj: Obj, old: Obj | None, report: Report) -> None:
    validate_replicated_spec(obj["spec"], "daemonset", report)
    if old:
        report.check_immutable(obj["spec"], old["spec"], "selector", "spec")
    report.check_minimum(obj["spec"], "revisionHistoryLimit", "spec")
    strategy = obj["spec"]["updateStrategy"]
    report.check_enum(strategy, "type", "spec.updateStrategy", ("RollingUpdate", "OnDelete"))
    if strategy["type"] == "RollingUpdate":
        _validate_rolling_update(strategy["rollingUpdate"], "spec.updateStrategy.rollingUpdate", report)


def _validate_rolling_update(rolling: Obj, path: str, report: Report) -> None:
    for field in ("maxUnavailable", "maxSurge"):
        validate_count_or_percent(rolling, field, path, report)
    if is_zero(rolling["maxUnavailable"]) and is_zero(rolling["maxSurge"]):
        report.required(f"{path}.maxUnavailable", "cannot be 0 when maxSurge is 0")
    elif not is_zero(rolling["maxUnavailable"]) and not is_zero(rolling["maxSurge"]):
        report.invalid(
            f"{path}.maxSurge", rolling["maxSurge"], "may not be set when maxUnavailable is non-zero"
        )


VALIDATION = Validation(validate_daemon_set)
