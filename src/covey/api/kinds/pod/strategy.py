"""What the API server itself sets on Pod objects when they are written."""

from covey.api.kinds.loader import Strategy
from covey.api.objects import Obj
from covey.api.pod_resources import qos_class


def _with_initial_status(pod: Obj) -> Obj:
    spec = pod.get("spec", {})
    status: Obj = {"phase": "Pending", "qosClass": qos_class(spec)}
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
