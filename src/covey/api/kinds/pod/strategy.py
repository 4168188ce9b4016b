"""What the API server itself sets on Pod objects when they are written."""

from covey.api.kinds.loader import Strategy
from covey.api.objects import Obj, dig
from covey.api.quantities import parse_quantity


def _qos_class(spec: Obj) -> str:
    holders = [*spec.get("initContainers", ()), *spec.get("containers", ())]
    pairs = [
        [parse_quantity(dig(holder, "resources", side, name, default=0)) for side in ("requests", "limits")]
        for holder in ([spec] if spec.get("resources") else holders)
        if holder.get("resources")
        for name in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    complete = spec.get("resources") or len(pairs) == 2 * len(holders)
    return "Guaranteed" if complete and all(0 < request == limit for request, limit in pairs) else "Burstable"


def _with_initial_status(pod: Obj) -> Obj:
    spec = pod.get("spec", {})
    status: Obj = {"phase": "Pending", "qosClass": _qos_class(spec)}
    if spec.get("schedulingGates"):
        gated = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}
        gated["message"] = "Scheduling is blocked due to non-empty scheduling gates"
        status["conditions"] = [{**gated, "lastTransitionTime": pod["metadata"]["creationTimestamp"]}]
    return {**pod, "status": status}


def _keep_qos_class(new: Obj, old: Obj) -> Obj:
    if "qosClass" in new["status"]:
        return new
    return {**new, "status": {**new["status"], "qosClass": old["status"]["qosClass"]}}


STRATEGY = Strategy(prepare_for_create=_with_initial_status, prepare_for_status_update=_keep_qos_class)
