"""Validates CronJob objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.validation import check_template
from covey.api.objects import Obj
from covey.api.validation.report import Report


def check_cron_job(obj: Obj, _: Obj | None, report: Report) -> None:
    report.needs(obj["spec"], "schedule", "spec")
    template, path = obj["spec"]["jobTemplate"]["spec"]["template"], "spec.jobTemplate.spec.template"
    check_template(template, path, report, restart_policies=("OnFailure", "Never"))


VALIDATION = Validation(check_cron_job)
