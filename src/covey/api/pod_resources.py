"""Reads a pod's requests and limits, like upstream's helpers in pkg/api/v1/resource and qos."""

import math

from covey.api.objects import Obj, dig
from covey.api.pods import is_sidecar
from covey.api.quantities import parse_quantity
from covey.api.well_known import GPU

#: The resources that decide a pod's QoS class, and that can be resized.
COMPUTE_RESOURCES = ("cpu", "memory")
RESIZE_CONDITIONS = RESIZE_PENDING, RESIZE_IN_PROGRESS = "PodResizePending", "PodResizeInProgress"


def amount_of(container: Obj, side: str, name: str) -> int:
    """A container's `requests` or `limits` of a resource, or 0. CPU is in millicores."""
    quantity = dig(container, "resources", side, name)
    return math.ceil(parse_quantity(quantity) * (1000 if name == "cpu" else 1)) if quantity else 0


def pod_amount(spec: Obj, side: str, name: str) -> int:
    """The most that a pod needs at one time: init containers run alone, beside earlier sidecars."""
    running = peak = 0
    for container in spec.get("initContainers", ()):
        amount = amount_of(container, side, name)
        peak = max(peak, running + amount)
        running += amount if is_sidecar(container) else 0
    return max(peak, running + sum(amount_of(container, side, name) for container in spec["containers"]))


def qos_class(spec: Obj) -> str:
    """BestEffort, Burstable or Guaranteed. Pod-level resources, where set, decide alone."""
    containers = [*spec.get("initContainers", ()), *spec.get("containers", ())]
    pairs = [
        (amount_of(holder, "requests", name), amount_of(holder, "limits", name))
        for holder in ([spec] if spec.get("resources") else containers)
        for name in COMPUTE_RESOURCES
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(0 < request == limit for request, limit in pairs) else "Burstable"


def status_fields(allocated: Obj | None, running_with: Obj | None) -> Obj:
    """The `allocatedResources` and `resources` of a ContainerStatus."""
    fields = {"allocatedResources": dig(allocated, "requests"), "resources": running_with}
    return {name: value for name, value in fields.items() if value}


def has_resources(spec: Obj) -> bool:
    """Whether the pod or one of its containers has a request or a limit."""
    return any(each.get("resources") for each in (spec, *spec.get("initContainers", ()), *spec["containers"]))


def asks_for_gpus(spec: Obj) -> bool:
    return any(amount_of(c, "limits", GPU) for c in (*spec.get("initContainers", ()), *spec["containers"]))


def limits_storage(spec: Obj) -> bool:
    """Whether the pod has an ephemeral-storage limit, or an emptyDir with a sizeLimit."""
    sized = any(dig(volume, "emptyDir", "sizeLimit") for volume in spec.get("volumes", ()))
    return sized or pod_amount(spec, "limits", "ephemeral-storage") > 0
