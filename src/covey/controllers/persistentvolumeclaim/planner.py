"""Binds and protects a claim. Each is a directory, so it binds at once and any node can mount it."""

from collections.abc import Sequence

from covey.api.objects import Obj, annotations_of, dig, is_terminating, uid_of, with_metadata
from covey.api.pods import is_finished, node_of
from covey.api.resources import PVCS
from covey.api.well_known import SELECTED_NODE
from covey.reconcile.actions import Plan, Update, set_status

PROTECTION_FINALIZER = "kubernetes.io/pvc-protection"
_ON_MANY_NODES = {"ReadWriteMany", "ReadOnlyMany"}


def plan_claim(claim: Obj, users: Sequence[Obj]) -> Plan:
    """`users` are the pods that name the claim. A deleted claim stays while one of them is on a node."""
    finalizers = claim["metadata"].get("finalizers") or []
    scheduled = [pod for pod in users if node_of(pod)]
    if is_terminating(claim):
        if PROTECTION_FINALIZER not in finalizers or not all(map(_is_shut_down, scheduled)):
            return Plan()
        rest = [each for each in finalizers if each != PROTECTION_FINALIZER]
        return Plan([Update(PVCS, with_metadata(claim, finalizers=rest))])
    spec, wanted = claim.get("spec") or {}, claim
    if PROTECTION_FINALIZER not in finalizers:
        wanted = with_metadata(wanted, finalizers=[*finalizers, PROTECTION_FINALIZER])
    if not spec.get("volumeName"):
        wanted = {**wanted, "spec": {**spec, "volumeName": f"pvc-{uid_of(claim)}"}}
    nodes = {node_of(pod) for pod in scheduled if not is_finished(pod)}
    modes = spec.get("accessModes") or []
    if nodes and annotations_of(claim).get(SELECTED_NODE) not in nodes and _ON_MANY_NODES.isdisjoint(modes):
        wanted = with_metadata(wanted, annotations={**annotations_of(claim), SELECTED_NODE: min(nodes)})
    if wanted is not claim:
        return Plan([Update(PVCS, wanted)])
    bound = {"phase": "Bound", "accessModes": modes, "capacity": dig(spec, "resources", "requests")}
    status = {**claim.get("status", {}), **{field: value for field, value in bound.items() if value}}
    return Plan(set_status(PVCS, claim, status))


def _is_shut_down(pod: Obj) -> bool:
    """Its node has confirmed the deletion, and only a finalizer keeps the object."""
    return is_terminating(pod) and pod["metadata"].get("deletionGracePeriodSeconds") == 0
