"""Validates Deployment objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.replicaset.validation import validate_replica_set
from covey.api.objects import Obj
from covey.api.validation.int_or_percent import is_zero, validate_count_or_percent
from covey.api.validation.report import Report


def validate_deployment(obj: Obj, old: Obj | None, report: Report) -> None:
    validate_replica_set(obj, old, report)
    spec, strategy = obj["spec"], obj["spec"]["strategy"]
    report.check_minimum(spec, "revisionHistoryLimit", "spec")
    if (deadline := spec["progressDeadlineSeconds"]) <= spec.get("minReadySeconds", 0):
        report.invalid("spec.progressDeadlineSeconds", deadline, "must be greater than minReadySeconds")
    report.check_enum(strategy, "type", "spec.strategy", ("Recreate", "RollingUpdate"))
    rolling, path = strategy.get("rollingUpdate"), "spec.strategy.rollingUpdate"
    if strategy["type"] == "Recreate" and rolling is not None:
        report.forbidden(path, "may not be specified when strategy `type` is 'Recreate'")
    elif strategy["type"] == "RollingUpdate":
        validate_count_or_percent(rolling, "maxUnavailable", path, report)
        validate_count_or_percent(rolling, "maxSurge", path, report, cap=False)
        if is_zero(rolling["maxUnavailable"]) and is_zero(rolling["maxSurge"]):
            report.invalid(
                f"{path}.maxUnavailable", rolling["maxUnavailable"], "may not be 0 when `maxSurge` is 0"
            )


VALIDATION = Validation(validate_deployment)
