"""Sets Kubernetes' defaults for the ReplicationController kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {"api.core.v1.ReplicationControllerSpec": default_fields(replicas=1)}
