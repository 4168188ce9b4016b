"""Merge patches that fail if the object has changed or been replaced since it was read."""

from covey.api.objects import Obj, key_of, uid_of
from covey.api.resources import Resource
from covey.reconcile.actions import Patch


def guarded_patch(resource: Resource, obj: Obj, patch: Obj, *, if_unchanged: bool = True) -> Patch:
    """Builds a merge patch with a resourceVersion precondition or, if not `if_unchanged`, a UID one."""
    guard = {"resourceVersion": obj["metadata"]["resourceVersion"]} if if_unchanged else {"uid": uid_of(obj)}
    return Patch(resource, key_of(obj), {**patch, "metadata": {**patch.get("metadata", {}), **guard}})


def set_owners(resource: Resource, obj: Obj, owners: list[Obj]) -> Patch:
    return guarded_patch(resource, obj, {"metadata": {"ownerReferences": owners or None}})


def remove_finalizer(resource: Resource, obj: Obj, finalizer: str) -> Patch:
    rest = [each for each in obj["metadata"]["finalizers"] if each != finalizer]
    return guarded_patch(resource, obj, {"metadata": {"finalizers": rest or None}})
