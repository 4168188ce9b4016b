"""Sets Kubernetes' defaults for the DaemonSet kind."""

from covey.api.decoding.defaulting import default_fields, rolling_update_defaults

DEFAULTS = {
    "api.apps.v1.DaemonSetSpec": default_fields(revisionHistoryLimit=10),
    "api.apps.v1.DaemonSetUpdateStrategy": rolling_update_defaults(maxUnavailable=1, maxSurge=0),
}
