"""Sets Kubernetes' defaults for the Deployment kind."""

from covey.api.decoding.defaulting import default_fields, rolling_update_defaults

DEFAULTS = {
    "api.apps.v1.DeploymentSpec": default_fields(
        replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600
    ),
    "api.apps.v1.DeploymentStrategy": rolling_update_defaults(maxUnavailable="25%", maxSurge="25%"),
}
