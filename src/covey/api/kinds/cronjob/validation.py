"""Validates CronJob objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.validation import validate_pod_template
from covey.api.objects import Obj
from covey.api.validation.report import Report


def validate_cron_job(obj: Obj, _: Obj | None, report: Report) -> None:
    report.check_required(obj["spec"], "schedule", "spec")
    template, path = obj["spec"]["jobTemplate"]["spec"]["template"], "spec.jobTemplate.spec.template"
    validate_pod_template(template, path, report, restart_policies=("OnFailure", "Never"))


VALIDATION = Validation(validate_cron_job)
