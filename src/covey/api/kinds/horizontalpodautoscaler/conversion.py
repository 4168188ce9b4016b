"""Converts between `autoscaling/v2`, which is stored, and `autoscaling/v1`, which has only a CPU target."""

from covey.api.objects import Obj, dig

_TARGET = "targetCPUUtilizationPercentage"
_SHARED_SPEC = ("scaleTargetRef", "minReplicas", "maxReplicas")
_SHARED_STATUS = ("observedGeneration", "lastScaleTime", "currentReplicas", "desiredReplicas")


def cpu_metric(percent: int = 80) -> Obj:
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


def as_v1(stored: Obj) -> Obj:
    spec = _only(stored["spec"], _SHARED_SPEC)
    for percent in map(_cpu_percent, stored["spec"].get("metrics", ())):
        if percent is not None:
            spec.setdefault(_TARGET, percent)
    status = {"currentReplicas": 0, **_only(stored["status"], _SHARED_STATUS)}
    return {**stored, "apiVersion": "autoscaling/v1", "spec": spec, "status": status}


def as_v2(obj: Obj, before: Obj | None) -> Obj:
    """Converts to v2. Fields that v1 cannot express keep their values from the stored object, `before`."""
    spec, status = (dig(before, part, default={}) for part in ("spec", "status"))
    metrics = spec.get("metrics", [])
    if before is None or obj["spec"].get(_TARGET) != as_v1(before)["spec"].get(_TARGET):
        metrics = [metric for metric in metrics if _cpu_percent(metric) is None]
        metrics += [cpu_metric(obj["spec"][_TARGET])] if _TARGET in obj["spec"] else []
    spec = {**spec, **_only(obj["spec"], _SHARED_SPEC), "metrics": metrics or [cpu_metric()]}
    status = {**status, **_only(obj["status"], _SHARED_STATUS)}
    return {**obj, "apiVersion": "autoscaling/v2", "spec": spec, "status": status}


def _cpu_percent(metric: Obj) -> int | None:
    is_cpu = dig(metric, "resource", "name") == "cpu"
    percent: int | None = dig(metric, "resource", "target", "averageUtilization") if is_cpu else None
    return percent


def _only(part: Obj, names: tuple[str, ...]) -> Obj:
    return {name: part[name] for name in names if name in part}
