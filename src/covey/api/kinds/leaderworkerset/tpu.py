"""Finds the containers that ask for TPUs."""

from covey.api.objects import Obj, dig

_BOUNDS = ("limits", "requests")


def tpu_containers(pod_spec: Obj) -> list[Obj]:
    return [
        container
        for container in (*pod_spec.get("containers", ()), *pod_spec.get("initContainers", ()))
        if any(str(dig(container, "resources", b, "google.com/tpu", default=0)) != "0" for b in _BOUNDS)
    ]
