"""Validates Deployment objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.replicaset.validation import check_replica_set
from covey.api.objects import Obj
from covey.api.validation.int_or_percent import check_count_or_percent, is_zero
from covey.api.validation.report import Report


def check_deployment(obj: Obj, old: Obj | None, report: Report) -> None:
    check_replica_set(obj, old, report)
    spec, strategy = obj["spec"], obj["spec"]["strategy"]
    report.at_least(spec, "revisionHistoryLimit", "spec")
    if (deadline := spec["progressDeadlineSeconds"]) <= spec.get("minReadySeconds", 0):
        report.invalid("spec.progressDeadlineSeconds", deadline, "must be greater than minReadySeconds")
    report.choice(strategy, "type", "spec.strategy", ("Recreate", "RollingUpdate"))
    rolling, path = strategy.get("rollingUpdate"), "spec.strategy.rollingUpdate"
    if strategy["type"] == "Recreate" and rolling is not None:
        report.forbidden(path, "may not be specified when strategy `type` is 'Recreate'")
    elif strategy["type"] == "RollingUpdate":
        check_count_or_percent(rolling, "maxUnavailable", path, report)
        check_count_or_percent(rolling, "maxSurge", path, report, cap=False)
        if is_zero(rolling["maxUnavailable"]) and is_zero(rolling["maxSurge"]):
            report.invalid(
                f"{path}.maxUnavailable", rolling["maxUnavailable"], "may not be 0 when `maxSurge` is 0"
            )


VALIDATION = Validation(check_deployment)
