"""Decides whether a claim may grow, as upstream's PersistentVolumeClaimResize admission plugin does."""

from collections.abc import Callable

from covey.api.objects import Key, Obj
from covey.api.resources import PVS, STORAGE_CLASSES, Resource
from covey.api.volumes import class_name_of, is_provisioned, request_of, volume_name_of

_REFUSAL = (
    "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must "
    "support resize"
)


def resize_problem(old: Obj, new: Obj, find: Callable[[Resource, Key], Obj | None]) -> str | None:
    """Where the class does not exist, covey stands in for it, and lets its own volumes grow."""
    if request_of(new) <= request_of(old):
        return None
    if storage_class := find(STORAGE_CLASSES, Key("", class_name_of(old) or "")):
        return None if storage_class.get("allowVolumeExpansion") else _REFUSAL
    volume = find(PVS, Key("", volume_name_of(old)))
    return None if volume and is_provisioned(volume) else _REFUSAL
