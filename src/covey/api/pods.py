"""Questions about a pod that several controllers ask."""

from covey.api.objects import Obj, condition_of, dig, has_condition, is_terminating, parse_time


def node_of(pod: Obj) -> str:
    return pod["spec"].get("nodeName", "")  # type: ignore[no-any-return]


def ip_of(pod: Obj) -> str:
    return dig(pod, "status", "podIP", default="")  # type: ignore[no-any-return]


def phase_of(pod: Obj) -> str:
    return dig(pod, "status", "phase", default="Pending")  # type: ignore[no-any-return]


def is_finished(pod: Obj) -> bool:
    return phase_of(pod) in ("Succeeded", "Failed")


def is_ready(pod: Obj) -> bool:
    return has_condition(pod, "Ready")


def available_at(pod: Obj, min_ready_seconds: int) -> float | None:
    """When the pod counts as available, or None while it is unready or terminating."""
    ready = condition_of(pod, "Ready")
    if ready is None or ready["status"] != "True" or is_terminating(pod):
        return None
    since = ready.get("lastTransitionTime")
    return parse_time(since) + min_ready_seconds if min_ready_seconds and since else 0.0


def container_statuses(pod: Obj) -> list[Obj]:
    """Init containers first."""
    status = pod.get("status") or {}
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
