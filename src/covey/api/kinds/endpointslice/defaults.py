"""Sets Kubernetes' defaults for the EndpointSlice kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {"api.discovery.v1.EndpointPort": default_fields(name="", protocol="TCP")}
