"""Decides whether a delete removes an object or marks it as terminating, as upstream's BeforeDelete does."""

from dataclasses import dataclass

from covey.api.errors import conflict
from covey.api.objects import Obj, dig, format_time, is_terminating, name_of, parse_time, uid_of
from covey.api.pods import is_finished, node_of
from covey.api.resources import CRDS, JOBS, NAMESPACES, PODS, Resource
from covey.api.verbs import Propagation
from covey.apiserver.registry.crd_status import CLEANUP_FINALIZER

_FINALIZER_FOR = {Propagation.ORPHAN: "orphan", Propagation.FOREGROUND: "foregroundDeletion"}
_LONGEST_GRACE = 100 * 365 * 86400  # keeps the deadline a valid timestamp


@dataclass(frozen=True, slots=True)
class DeleteOptions:
    if_uid: str | None = None
    if_resource_version: str | None = None
    grace: int | None = None
    propagation: Propagation | None = None
    dry_run: bool = False

    def to_json(self) -> Obj:
        """The fields of a DeleteOptions that admission sees. Those that were not given are None."""
        wanted = {"uid": self.if_uid, "resourceVersion": self.if_resource_version}
        return {
            "gracePeriodSeconds": self.grace,
            "preconditions": {name: value for name, value in wanted.items() if value} or None,
            "propagationPolicy": self.propagation,
        }


def check_preconditions(resource: Resource, obj: Obj, options: DeleteOptions) -> None:
    for label, wanted, actual, guess in (
        ("UID", options.if_uid, uid_of(obj), "deleted and then recreated"),
        ("ResourceVersion", options.if_resource_version, obj["metadata"]["resourceVersion"], "modified"),
    ):
        if wanted is not None and wanted != actual:
            cause = f"the {label} in the precondition ({wanted}) does not match the {label} in record "
            raise conflict(
                resource.id, name_of(obj), f"{cause}({actual}). The object might have been {guess}"
            )


def mark_terminating(resource: Resource, obj: Obj, options: DeleteOptions, now: float) -> Obj:
    """Returns `obj` as terminating. A second delete can shorten the grace period, never lengthen it."""
    meta = {name: value for name, value in obj["metadata"].items() if name != "finalizers"}
    if finalizers := _finalizers(resource, obj, options.propagation):
        meta["finalizers"] = finalizers
    grace = _grace(obj, options.grace) if resource is PODS else 0
    if not is_terminating(obj):
        meta |= {"deletionTimestamp": format_time(now + grace), "deletionGracePeriodSeconds": grace}
        if "generation" in meta:
            meta["generation"] += 1
    elif options.grace is not None and grace < (before := meta.get("deletionGracePeriodSeconds", 0)):
        deadline = parse_time(meta["deletionTimestamp"]) - before + grace
        meta |= {"deletionTimestamp": format_time(deadline), "deletionGracePeriodSeconds": grace}
    if resource is NAMESPACES:
        meta.pop("deletionGracePeriodSeconds", None)
        obj = {**obj, "status": {**obj["status"], "phase": "Terminating"}}
    return {**obj, "metadata": meta}


def is_removable(resource: Resource, obj: Obj) -> bool:
    meta = obj["metadata"]
    if not is_terminating(obj) or meta.get("finalizers") or meta.get("deletionGracePeriodSeconds"):
        return False
    return not (resource is NAMESPACES and dig(obj, "spec", "finalizers"))


def _grace(pod: Obj, asked: int | None) -> int:
    if not is_terminating(pod) and (not node_of(pod) or is_finished(pod)):
        return 0
    grace: int = pod["spec"].get("terminationGracePeriodSeconds", 30) if asked is None else asked
    return 1 if grace < 0 else min(grace, _LONGEST_GRACE)


def _finalizers(resource: Resource, obj: Obj, propagation: Propagation | None) -> list[str]:
    finalizers: list[str] = obj["metadata"].get("finalizers", [])
    if not is_terminating(obj):
        if resource is CRDS:
            finalizers = [*finalizers, CLEANUP_FINALIZER]
        if resource is JOBS and propagation is None and "foregroundDeletion" not in finalizers:
            propagation = Propagation.ORPHAN  # batch/v1 keeps this default for old clients
    if propagation is not None:
        wanted = _FINALIZER_FOR.get(propagation)
        finalizers = [name for name in finalizers if name == wanted or name not in _FINALIZER_FOR.values()]
        finalizers += [wanted] if wanted else []
    return list(dict.fromkeys(finalizers))
