"""Decides a container's limits, whether a resize fits and restarts it, and whether it ran out of memory."""

import math
from collections.abc import Sequence

from covey.api.objects import Obj, condition_of, dig
from covey.api.pod_resources import COMPUTE_RESOURCES, RESIZE_PENDING, amount_of, pod_amount
from covey.api.pods import all_containers, container_statuses
from covey.api.quantities import parse_quantity

#: A process's peak includes mapped files, which a cgroup would drop and not kill for. At least this much of
#: a peak is put down to them.
_MAPPED_FILE_BYTES = 32 << 20


def limit_of(spec: Obj, container: Obj, name: str) -> int:
    """A container's limit, or else its pod's, or else 0."""
    return amount_of(container, "limits", name) or amount_of(spec, "limits", name)


def memory_volume_sizes(spec: Obj) -> dict[str, int]:
    """The size of each emptyDir in memory that has one: its sizeLimit or the pod's memory limit, if less."""
    all_limited = all(amount_of(each, "limits", "memory") for each in all_containers({"spec": spec}))
    of_containers = pod_amount(spec, "limits", "memory") if all_limited else 0
    pod_limit = amount_of(spec, "limits", "memory") or of_containers
    sizes = {}
    for volume in spec.get("volumes", ()):
        if dig(volume, "emptyDir", "medium") == "Memory":
            own = math.ceil(parse_quantity(volume["emptyDir"].get("sizeLimit", 0)))
            if bounds := [size for size in (own, pod_limit) if 0 < size < 2**62]:
                sizes[volume["name"]] = min(bounds)
    return sizes


def resources_of(pod: Obj) -> dict[str, Obj]:
    return {container["name"]: container.get("resources", {}) for container in all_containers(pod)}


def allocated_before_restart(pod: Obj) -> dict[str, Obj]:
    """The resources that a pod holds when the kubelet first sees it: a pending resize stays pending."""
    held = container_statuses(pod) if condition_of(pod, RESIZE_PENDING) else ()
    return resources_of(pod) | {
        status["name"]: status["resources"] for status in held if "resources" in status
    }


def spec_with(spec: Obj, resources: dict[str, Obj]) -> Obj:
    """The pod's spec with these resources, by container name."""
    return spec | {
        field: [{**container, "resources": resources[container["name"]]} for container in spec[field]]
        for field in ("initContainers", "containers")
        if field in spec
    }


def why_pending(spec: Obj, others: Sequence[Obj], allocatable: Obj) -> Obj | None:
    """The PodResizePending condition, unless `spec` fits on a node beside the specs of its other pods."""
    deferred = None
    for name in sorted(allocatable.keys() & COMPUTE_RESOURCES, reverse=True):
        capacity = int(parse_quantity(allocatable[name]) * (1000 if name == "cpu" else 1))
        wanted = pod_amount(spec, "requests", name)
        used = sum(pod_amount(other, "requests", name) for other in others)
        if wanted > capacity:
            message = f"Node didn't have enough capacity: {name}, requested: {wanted}, capacity: {capacity}"
            return {"status": "True", "reason": "Infeasible", "message": message}
        if wanted and wanted + used > capacity:
            amounts = f"requested: {wanted}, used: {used}, capacity: {capacity}"
            message = f"Node didn't have enough resource: {name}, {amounts}"
            deferred = {"status": "True", "reason": "Deferred", "message": message}
    return deferred


def needs_restart(container: Obj, running_with: Obj) -> bool:
    """Whether a resource changes for which the container's `resizePolicy` is RestartContainer."""
    return any(
        amount_of(container, side, policy["resourceName"])
        != amount_of({"resources": running_with}, side, policy["resourceName"])
        for policy in container.get("resizePolicy", ())
        if policy["restartPolicy"] == "RestartContainer"
        for side in ("requests", "limits")
    )


def peak_was_over(limit: int, peak: int, mapped_files: int, inherited: int) -> bool:
    """Whether the peak resident size of a container's largest process proves that it passed its limit.

    A process inherits the peak of the one that spawned it, so a peak up to `inherited` proves nothing.
    """
    return limit > 0 and peak > inherited and peak - max(mapped_files, _MAPPED_FILE_BYTES) > limit
