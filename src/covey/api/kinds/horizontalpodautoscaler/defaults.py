"""Sets Kubernetes' defaults for the HorizontalPodAutoscaler kind."""

from covey.api.decoding.defaulting import default_fields
from covey.api.kinds.horizontalpodautoscaler.conversion import cpu_metric
from covey.api.objects import Obj


def _set_autoscaler_spec_defaults(spec: Obj) -> None:
    default_fields(minReplicas=1, metrics=[cpu_metric()])(spec)


DEFAULTS = {
    "api.autoscaling.v1.HorizontalPodAutoscalerSpec": default_fields(minReplicas=1),
    "api.autoscaling.v2.HorizontalPodAutoscalerSpec": _set_autoscaler_spec_defaults,
}
