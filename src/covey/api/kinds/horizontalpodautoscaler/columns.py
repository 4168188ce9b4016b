"""The columns that `kubectl get` prints for the HorizontalPodAutoscaler kind."""

from covey.api.columns import AGE, NAME, NONE, UNKNOWN, UNSET, computed_column, field_column, list_at
from covey.api.objects import Obj, dig


def _metric(wanted: Obj, observed: Obj | None) -> str:
    kind = wanted.get("type", "")
    source = kind[:1].lower() + kind[1:]
    target, current = dig(wanted, source, "target", default={}), dig(observed, source, "current", default={})
    label = f"{dig(wanted, source, 'name')}: " if kind.endswith("Resource") else ""
    if "averageUtilization" in target:
        now = f"{current['averageUtilization']}%" if "averageUtilization" in current else UNKNOWN
        return f"{label}{now}/{target['averageUtilization']}%"
    field = "averageValue" if "averageValue" in target else "value"
    suffix = " (avg)" if field == "averageValue" and kind in ("Object", "External") else ""
    return f"{label}{current.get(field, UNKNOWN)}/{target.get(field, '<auto>')}{suffix}"


def _targets(autoscaler: Obj) -> str:
    wanted = list_at(autoscaler, "spec", "metrics")
    observed = dict(enumerate(list_at(autoscaler, "status", "currentMetrics")))
    shown = ", ".join(_metric(metric, observed.get(place)) for place, metric in enumerate(wanted[:2]))
    return f"{shown} + {len(wanted) - 2} more..." if len(wanted) > 2 else shown or NONE


def _reference(autoscaler: Obj) -> str:
    target = dig(autoscaler, "spec", "scaleTargetRef", default={})
    return f"{target.get('kind', '')}/{target.get('name', '')}"


COLUMNS = [
    NAME,
    computed_column("Reference", _reference),
    computed_column("Targets", _targets),
    computed_column("MinPods", lambda obj: str(dig(obj, "spec", "minReplicas", default=UNSET))),
    field_column("MaxPods", "spec.maxReplicas", 0),
    field_column("Replicas", "status.currentReplicas", 0),
    AGE,
]
