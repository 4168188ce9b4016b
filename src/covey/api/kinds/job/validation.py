"""Validates Job objects."""

import re

from covey.api.kinds.job.strategy import generated_labels
from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.validation import validate_pod_template
from covey.api.objects import Obj, name_of
from covey.api.selectors import Selector
from covey.api.validation.metadata import key_problem, label_name_problem, validate_template_selector
from covey.api.validation.report import Report, items_with_paths
from covey.api.validation.unsupported_fields import warn_about_job

_INTERVAL = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")


def validate_job(obj: Obj, old: Obj | None, report: Report) -> None:
    spec = obj["spec"]
    validate_template_selector(spec, "job", report)
    if old is None and not spec["manualSelector"] and not report.errors:
        _validate_generated_selector(obj, report)
    validate_job_spec(spec, "spec", report)
    if spec["completionMode"] == "Indexed" and "completions" in spec:
        _validate_hostnames(obj, report)
    if old:
        _validate_job_update(spec, old["spec"], report)


def validate_job_spec(spec: Obj, root: str, report: Report) -> None:
    """Validates what a Job shares with a CronJob's template, which has had no defaults."""
    for field in (
        *("parallelism", "completions", "activeDeadlineSeconds", "backoffLimit"),
        *("ttlSecondsAfterFinished", "backoffLimitPerIndex", "maxFailedIndexes"),
    ):
        report.check_minimum(spec, field, root)
    report.check_enum(spec, "completionMode", root, ("NonIndexed", "Indexed"))
    report.check_enum(spec, "podReplacementPolicy", root, ("Failed", "TerminatingOrFailed"))
    validate_pod_template(
        spec["template"], f"{root}.template", report, restart_policies=("OnFailure", "Never")
    )
    if spec.get("completionMode") == "Indexed":
        _validate_indexed(spec, root, report)
    else:
        for field in sorted({"backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"} & spec.keys()):
            report.invalid(f"{root}.{field}", spec[field], "requires indexed completion mode")
    if "podFailurePolicy" in spec:
        _validate_failure_policy(spec, root, report)
    warn_about_job(spec, root, report)


def _validate_generated_selector(job: Obj, report: Report) -> None:
    spec, own = job["spec"], generated_labels(job)
    labels = spec["template"]["metadata"].get("labels", {})
    for key, value in own.items():
        if labels.get(key) != value:
            report.invalid(f"spec.template.metadata.labels[{key}]", labels.get(key), f"must be '{value}'")
    if not Selector.from_spec(spec["selector"]).matches(own):
        report.invalid("spec.selector", spec["selector"], "`selector` not auto-generated")


def _validate_indexed(spec: Obj, root: str, report: Report) -> None:
    report.check_range(spec, "parallelism", root, 0, 100_000)
    if "maxFailedIndexes" in spec and "backoffLimitPerIndex" not in spec:
        report.required(f"{root}.backoffLimitPerIndex", "when maxFailedIndexes is specified")
    if "successPolicy" in spec:
        _validate_success_policy(spec, root, report)
    if "completions" not in spec:
        report.required(f"{root}.completions", "when completion mode is Indexed")


def _validate_hostnames(job: Obj, report: Report) -> None:
    if problem := label_name_problem(last := f"{name_of(job)}-{max(job['spec']['completions'] - 1, 0)}"):
        report.invalid(
            "metadata.name", name_of(job), f"will not able to create pod with hostname {last}: {problem}"
        )


def _validate_job_update(spec: Obj, old: Obj, report: Report) -> None:
    frozen = [
        "selector",
        "completionMode",
        "podFailurePolicy",
        "backoffLimitPerIndex",
        "managedBy",
        "successPolicy",
    ]
    if not (spec["completionMode"] == "Indexed" and spec.get("completions") == spec["parallelism"]):
        frozen.append("completions")
    for field in frozen:
        report.check_immutable(spec, old, field, "spec")
    if not (
        old["suspend"]
        and _without_scheduling_fields(spec["template"]) == _without_scheduling_fields(old["template"])
    ):
        report.check_immutable(spec, old, "template", "spec")


def _without_scheduling_fields(template: Obj) -> Obj:
    """Returns the pod spec without its scheduling fields, which may change while a Job is suspended."""
    return {
        **template["spec"],
        **dict.fromkeys(("nodeSelector", "affinity", "tolerations", "schedulingGates")),
    }


def _validate_failure_policy(spec: Obj, root: str, report: Report) -> None:
    pod = spec["template"]["spec"]
    if pod["restartPolicy"] != "Never":
        detail = 'only "Never" is supported when podFailurePolicy is specified'
        report.invalid(f"{root}.template.spec.restartPolicy", pod["restartPolicy"], detail)
    report.check_enum(spec, "podReplacementPolicy", root, ("Failed",))
    containers = tuple(
        container["name"] for container in (*pod["containers"], *pod.get("initContainers", ()))
    )
    for rule, path in items_with_paths(spec["podFailurePolicy"], "rules", f"{root}.podFailurePolicy"):
        report.check_enum(rule, "action", path, ("Count", "FailIndex", "FailJob", "Ignore"))
        if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
            report.invalid(f"{path}.action", "FailIndex", "requires the backoffLimitPerIndex to be set")
        report.check_exactly_one(rule, ("onExitCodes", "onPodConditions"), path, "requirement")
        if codes := rule.get("onExitCodes"):
            report.check_enum(codes, "operator", f"{path}.onExitCodes", ("In", "NotIn"))
            report.check_enum(codes, "containerName", f"{path}.onExitCodes", containers)
            report.check_required(codes, "values", f"{path}.onExitCodes")
            if codes["operator"] == "In" and 0 in codes["values"]:
                report.invalid(f"{path}.onExitCodes.values", 0, "must not be 0 for the In operator")
        for pattern, pattern_path in items_with_paths(rule, "onPodConditions", path):
            report.check_required(pattern, "type", pattern_path, key_problem)
            report.check_enum(pattern, "status", pattern_path, ("False", "True", "Unknown"))


def _validate_success_policy(spec: Obj, root: str, report: Report) -> None:
    completions = spec.get("completions", 0)
    report.check_required(spec["successPolicy"], "rules", f"{root}.successPolicy")
    for rule, path in items_with_paths(spec["successPolicy"], "rules", f"{root}.successPolicy"):
        if not rule:
            report.required(path, "at least one of succeededCount or succeededIndexes must be specified")
        report.check_range(rule, "succeededCount", path, 0, completions)
        report.check_optional(
            rule, "succeededIndexes", path, lambda text: _indexes_problem(text, completions)
        )


def _indexes_problem(text: str, completions: int) -> str | None:
    last = -1
    for interval in text.split(","):
        found = _INTERVAL.fullmatch(interval)
        if found is None or not last < int(found[1]) <= int(found[2] or found[1]) < completions:
            return f"must be rising indexes and ranges below {completions}, such as 0,2-4"
        last = int(found[2] or found[1])
    return None


VALIDATION = Validation(validate_job)
