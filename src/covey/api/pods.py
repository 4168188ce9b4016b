"""Reads the fields of a Pod that several components need."""

from covey.api.objects import (
    Obj,
    annotations_of,
    condition_of,
    dig,
    has_condition,
    is_terminating,
    parse_time,
)
from covey.api.well_known import DEFAULT_CONTAINER, HOST_IMAGE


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
    """Returns the time at which the pod is available, or None while it is unready or terminating."""
    ready = condition_of(pod, "Ready")
    if ready is None or ready["status"] != "True" or is_terminating(pod):
        return None
    since = ready.get("lastTransitionTime")
    return parse_time(since) + min_ready_seconds if min_ready_seconds and since else 0.0


def container_statuses(pod: Obj) -> list[Obj]:
    """Returns the statuses of the init containers, and then those of the regular containers."""
    status = pod.get("status") or {}
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]


def has_run_host_image(pod: Obj) -> bool:
    """Whether a container has started as `image: host`, or as an image that `--image` maps to it."""
    return any(status.get("imageID") == HOST_IMAGE for status in container_statuses(pod))


def default_container(pod: Obj) -> str:
    """Returns the container that kubectl would pick: the one that the annotation names, or else the first."""
    spec = pod["spec"]
    names: list[str] = [each["name"] for each in (*spec["containers"], *spec.get("initContainers", ()))]
    named = annotations_of(pod).get(DEFAULT_CONTAINER, "")
    return named if named in names else names[0]


def all_containers(pod: Obj) -> list[Obj]:
    """Returns the init containers, and then the regular containers."""
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def is_sidecar(init_container: Obj) -> bool:
    return init_container.get("restartPolicy") == "Always"


def claim_names(pod: Obj) -> list[str]:
    """Those of generic ephemeral volumes too."""
    return [
        source.get("claimName", "") if source else f"{pod['metadata']['name']}-{volume['name']}"
        for volume in pod["spec"].get("volumes") or ()
        if (source := volume.get("persistentVolumeClaim")) or "ephemeral" in volume
    ]
