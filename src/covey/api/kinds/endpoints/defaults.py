"""Sets Kubernetes' defaults for the Endpoints kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {"api.core.v1.EndpointPort": default_fields(protocol="TCP")}
