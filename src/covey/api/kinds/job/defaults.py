"""Sets Kubernetes' defaults for the Job kind."""

from covey.api.decoding.defaulting import default_fields
from covey.api.objects import Obj


def _set_job_defaults(job: Obj) -> None:
    """Sets defaults on the Job and not on JobSpec, because a CronJob's template gets none of them."""
    spec = job["spec"]
    if "parallelism" not in spec:
        default_fields(completions=1, parallelism=1)(spec)
    default_fields(
        backoffLimit=2**31 - 1 if "backoffLimitPerIndex" in spec else 6,
        podReplacementPolicy="Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed",
        completionMode="NonIndexed",
        suspend=False,
        manualSelector=False,
    )(spec)


def _set_condition_pattern_defaults(pattern: Obj) -> None:
    pattern["status"] = pattern["status"] or "True"


DEFAULTS = {
    "api.batch.v1.Job": _set_job_defaults,
    "api.batch.v1.PodFailurePolicyOnPodConditionsPattern": _set_condition_pattern_defaults,
}
