"""Sets Kubernetes' defaults for the ReplicaSet kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {"api.apps.v1.ReplicaSetSpec": default_fields(replicas=1)}
