"""Sets Kubernetes' defaults for the CronJob kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {
    "api.batch.v1.CronJobSpec": default_fields(
        concurrencyPolicy="Allow", suspend=False, successfulJobsHistoryLimit=3, failedJobsHistoryLimit=1
    )
}
