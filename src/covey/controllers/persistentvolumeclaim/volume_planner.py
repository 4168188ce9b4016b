"""Sets a PersistentVolume's phase, protects it and reclaims it, as upstream's syncVolume does."""

from covey.api.objects import (
    Obj,
    annotations_of,
    dig,
    format_time,
    is_terminating,
    name_of,
    uid_of,
    with_metadata,
)
from covey.api.resources import PVS
from covey.api.volumes import (
    BOUND_BY_CONTROLLER,
    VOLUME_PROTECTION,
    is_bound,
    is_provisioned,
    is_reclaimed,
    volume_name_of,
)
from covey.controllers.common.patches import remove_finalizer
from covey.reconcile.actions import Action, Delete, Plan, RecordEvent, Update

_REFUSALS = {
    "Delete": ("VolumeFailedDelete", "covey deletes only the volumes that it provisioned, so the data stays"),
    "Recycle": ("VolumeFailedRecycle", "covey recycles no volume, so the data stays"),
}


def plan_volume(volume: Obj, claim: Obj | None, now: float) -> Plan:
    """`claim` is the one that has the name in the volume's `claimRef`. Each pass takes one step."""
    uid, finalizers = dig(volume, "spec", "claimRef", "uid"), volume["metadata"].get("finalizers", [])
    claim = claim if claim and uid_of(claim) == uid else None
    if claim and is_bound(claim) and volume_name_of(claim) != name_of(volume) and not is_provisioned(volume):
        return Plan([Update(PVS, _unbound(volume))])
    policy = dig(volume, "spec", "persistentVolumeReclaimPolicy")
    refusal = None if policy == "Delete" and is_provisioned(volume) else _REFUSALS.get(policy)
    if claim or not uid:
        status = {"phase": "Bound" if claim else "Available"}
    else:
        status = {"phase": "Failed", "message": refusal[1]} if refusal else {"phase": "Released"}
    if dig(volume, "status", "phase") != status["phase"]:
        status["lastPhaseTransitionTime"] = format_time(now)
        actions: list[Action] = [Update(PVS, {**volume, "status": status}, "status")]
        if refusal and status["phase"] == "Failed":
            actions.append(RecordEvent(volume, *refusal, warning=True))
        return Plan(actions)
    if is_terminating(volume):
        held = VOLUME_PROTECTION in finalizers and not claim
        return Plan([remove_finalizer(PVS, volume, VOLUME_PROTECTION)] if held else [])
    if is_reclaimed(volume):
        return Plan([Delete(PVS, volume, if_unchanged=True)])
    if VOLUME_PROTECTION not in finalizers:
        return Plan([Update(PVS, with_metadata(volume, finalizers=[*finalizers, VOLUME_PROTECTION]))])
    return Plan()


def _unbound(volume: Obj) -> Obj:
    """For a volume whose claim took another. A reservation that the user made stays."""
    spec, annotations = dict(volume["spec"]), dict(annotations_of(volume))
    reference = spec.pop("claimRef")
    if not annotations.pop(BOUND_BY_CONTROLLER, None):
        spec["claimRef"] = {field: value for field, value in reference.items() if field != "uid"}
    return {**with_metadata(volume, annotations=annotations), "spec": spec}
