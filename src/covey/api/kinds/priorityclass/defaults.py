"""Sets Kubernetes' defaults for the PriorityClass kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {"api.scheduling.v1.PriorityClass": default_fields(preemptionPolicy="PreemptLowerPriority")}
