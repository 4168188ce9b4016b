"""Validates CronJob objects."""

from covey.api.kinds.cronjob.schedule import load_zone, parse_schedule
from covey.api.kinds.job.validation import validate_job_spec
from covey.api.kinds.loader import Validation
from covey.api.objects import Obj, name_of
from covey.api.validation.report import Report

#: A Job's name adds 11 characters, and must fit in a label.
_MAX_NAME = 52


def validate_cron_job(obj: Obj, old: Obj | None, report: Report) -> None:
    spec, before = obj["spec"], old["spec"] if old else {}
    # An earlier release stored any schedule and zone, and such an object must stay editable.
    if spec.get("schedule") != before.get("schedule") or not old:
        report.check_required(spec, "schedule", "spec", _schedule_problem)
    report.check_minimum(spec, "startingDeadlineSeconds", "spec")
    if "timeZone" in spec and spec["timeZone"] != before.get("timeZone"):
        report.check_syntax("spec.timeZone", spec["timeZone"], _time_zone_problem)
    report.check_enum(spec, "concurrencyPolicy", "spec", ("Allow", "Forbid", "Replace"))
    job, path = spec["jobTemplate"]["spec"], "spec.jobTemplate.spec"
    validate_job_spec(job, path, report)
    if "selector" in job:
        report.invalid(f"{path}.selector", job["selector"], "`selector` will be auto-generated")
    if job.get("manualSelector"):
        report.invalid(f"{path}.manualSelector", True, "must be false or left out")
    for field in ("successfulJobsHistoryLimit", "failedJobsHistoryLimit"):
        report.check_minimum(spec, field, "spec")
    if not old and len(name_of(obj)) > _MAX_NAME:
        report.invalid("metadata.name", name_of(obj), f"must be no more than {_MAX_NAME} characters")


def _schedule_problem(text: str) -> str | None:
    if "TZ" in text:
        return "cannot use TZ or CRON_TZ in schedule, use timeZone field instead"
    try:
        parse_schedule(text)
    except ValueError as error:
        return str(error)
    return None


def _time_zone_problem(name: str) -> str | None:
    if not name:
        return "timeZone must be nil or non-empty string"
    if name.lower() == "local":
        return "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"
    try:
        load_zone(name)
    except ValueError as error:
        return str(error)
    return None


VALIDATION = Validation(validate_cron_job)
