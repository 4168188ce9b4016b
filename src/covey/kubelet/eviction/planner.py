"""Decides whether a pod uses too much local storage, as upstream's localStorageEviction does."""

from collections.abc import Mapping
from typing import NamedTuple

from covey.api.objects import Obj, dig
from covey.api.pod_resources import amount_of, pod_amount
from covey.api.pods import all_containers
from covey.api.quantities import canonical_quantity, parse_quantity

_STORAGE = "ephemeral-storage"


class StorageUsage(NamedTuple):
    """In bytes, by name."""

    empty_dirs: Mapping[str, int]
    #: A container's writable layer and its logs.
    containers: Mapping[str, int]


def empty_dirs(pod: Obj) -> dict[str, Obj]:
    """Those on disk. One in memory cannot outgrow its tmpfs, and counts as memory."""
    volumes = {v["name"]: v["emptyDir"] for v in pod["spec"].get("volumes", ()) if "emptyDir" in v}
    return {name: volume for name, volume in volumes.items() if volume.get("medium") != "Memory"}


def has_storage_limit(pod: Obj) -> bool:
    return bool(pod_amount(pod["spec"], "limits", _STORAGE))


def eviction_message(pod: Obj, usage: StorageUsage) -> str | None:
    """Why the pod must be evicted, if it must."""
    volumes = empty_dirs(pod)
    for name, volume in volumes.items():
        if 0 < parse_quantity(volume.get("sizeLimit", 0)) < usage.empty_dirs.get(name, 0):
            return f'Usage of EmptyDir volume "{name}" exceeds the limit "{volume["sizeLimit"]}". '
    on_disk = sum(used for name, used in usage.empty_dirs.items() if name in volumes)
    if 0 < (total := pod_amount(pod["spec"], "limits", _STORAGE)) < on_disk + sum(usage.containers.values()):
        limit = _in_the_units_of(pod, total)
        return f"Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "
    for container in pod["spec"]["containers"]:
        if 0 < amount_of(container, "limits", _STORAGE) < usage.containers.get(container["name"], 0):
            limit = container["resources"]["limits"][_STORAGE]
            return f'Container {container["name"]} exceeded its local ephemeral storage limit "{limit}". '
    return None


def _in_the_units_of(pod: Obj, total: int) -> str:
    """Formats a sum of limits in binary or decimal units, as the first of them is."""
    first = next(filter(None, (dig(c, "resources", "limits", _STORAGE) for c in all_containers(pod))))
    return canonical_quantity(f"{total // 1024}Ki" if first.endswith("i") and not total % 1024 else total)
