"""Binds, provisions, expands and protects a claim, as upstream's syncClaim and its neighbours do."""

from collections.abc import Sequence
from dataclasses import dataclass

from covey.api.objects import (
    Key,
    Obj,
    annotations_of,
    dig,
    is_terminating,
    labels_of,
    name_of,
    owner_reference,
    with_metadata,
)
from covey.api.pods import is_finished, node_of
from covey.api.resources import PVCS, PVS
from covey.api.volume_binding import (
    ClaimClass,
    Lister,
    available_volumes,
    class_of,
    ephemeral_template,
    mismatch,
    provisioned_volume,
    reserved_volume,
    with_claim_ref,
)
from covey.api.volumes import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    access_modes_of,
    capacity_of,
    claim_key_of,
    class_name_of,
    is_bound,
    is_for_one_node,
    is_provisioned,
    is_volume_of,
    request_of,
    volume_name_of,
)
from covey.api.well_known import SELECTED_NODE, ZONE
from covey.reconcile.actions import Action, Create, InOrder, Plan, RecordEvent, Update, set_status

PROTECTION_FINALIZER = "kubernetes.io/pvc-protection"


@dataclass(frozen=True, slots=True)
class Storage:
    volumes: Lister
    classes: Lister
    nodes: Lister
    #: Under --strict, a volume for one node stays in the zone where it was first used.
    zonal: bool = False


def plan_missing_claim(key: Key, users: Sequence[Obj]) -> Plan:
    """Creates the claim of a generic ephemeral volume, as upstream's ephemeral volume controller does."""
    for pod in users:
        if not is_terminating(pod) and (template := ephemeral_template(pod, key.name)):
            given = template.get("metadata", {})
            metadata = {field: given[field] for field in ("labels", "annotations") if field in given}
            metadata |= {**key._asdict(), "ownerReferences": [owner_reference(pod)]}
            claim = {"apiVersion": "v1", "kind": PVCS.kind, "metadata": metadata, "spec": template["spec"]}
            return Plan([Create(PVCS, claim, on_behalf_of=pod)])
    return Plan()


def plan_claim(claim: Obj, users: Sequence[Obj], storage: Storage) -> Plan:
    """`users` are the pods that name the claim. A deleted claim stays while one of them is on a node."""
    finalizers = claim["metadata"].get("finalizers") or []
    scheduled = [pod for pod in users if node_of(pod)]
    if is_terminating(claim):
        if PROTECTION_FINALIZER not in finalizers or not all(map(_is_shut_down, scheduled)):
            return Plan()
        rest = [each for each in finalizers if each != PROTECTION_FINALIZER]
        return Plan([Update(PVCS, with_metadata(claim, finalizers=rest))])
    wanted = claim
    if PROTECTION_FINALIZER not in finalizers:
        wanted = with_metadata(wanted, finalizers=[*finalizers, PROTECTION_FINALIZER])
    nodes = {node_of(pod) for pod in scheduled if not is_finished(pod)}
    selected = annotations_of(claim).get(SELECTED_NODE)
    if nodes and selected not in nodes and (is_for_one_node(claim) or not (selected or is_bound(claim))):
        wanted = _annotated(wanted, {SELECTED_NODE: min(nodes)})
    if not is_bound(claim):
        return Plan(_plan_unbound(claim, wanted, bool(users), storage))
    return Plan(_plan_bound(claim, storage) if wanted is claim else [Update(PVCS, wanted)])


def _plan_unbound(claim: Obj, wanted: Obj, has_users: bool, storage: Storage) -> list[Action]:
    """`wanted` is the claim with the changes that are due anyway."""
    storage_class = class_of(claim, storage.classes.all())
    if storage_class.name != class_name_of(claim):
        wanted = {**wanted, "spec": {**wanted["spec"], "storageClassName": storage_class.name}}
    found = _find_volume(wanted, storage_class, storage)
    if isinstance(found, str):
        delayed = storage_class.waits_for_consumer and not volume_name_of(claim)
        event = RecordEvent(claim, "WaitForFirstConsumer" if delayed else "FailedBinding", found, once=True)
        # With a pod on its way, the wait is too short to be worth an event.
        return [
            *([] if wanted is claim else [Update(PVCS, wanted)]),
            *([] if delayed and has_users else [event]),
        ]
    annotations = {BIND_COMPLETED: "yes"}
    if not volume_name_of(claim):
        annotations[BOUND_BY_CONTROLLER] = "yes"
        wanted = {**wanted, "spec": {**wanted["spec"], "volumeName": name_of(found)}}
    is_new = "uid" not in found["metadata"]
    write_volume = (
        Create(PVS, found, on_behalf_of=claim) if is_new else Update(PVS, with_claim_ref(found, claim))
    )
    return [InOrder([write_volume, Update(PVCS, _annotated(wanted, annotations))])]


def _find_volume(claim: Obj, storage_class: ClaimClass, storage: Storage) -> Obj | str:
    """The volume to bind, which may have yet to be created, or else what the claim waits for."""
    if name := volume_name_of(claim):
        volume = storage.volumes.get(Key("", name))
        if volume is None:
            return f'volume "{name}" does not exist'
        if claim_key_of(volume):
            return (
                volume
                if is_volume_of(volume, claim)
                else f'volume "{name}" already bound to a different claim.'
            )
        problem = mismatch(volume, claim, storage_class.name)
        return f'Cannot bind to requested volume "{name}": {problem}' if problem else volume
    if volume := reserved_volume(claim, storage.volumes):
        return volume
    if not storage_class.delays_binding and (
        free := available_volumes(claim, storage_class.name, storage.volumes)
    ):
        return free[0]
    if storage_class.waits_for_consumer and (
        storage_class.obstacle or SELECTED_NODE not in annotations_of(claim)
    ):
        return "waiting for first consumer to be created before binding"
    if storage_class.obstacle:
        return f"no persistent volumes available for this claim and {storage_class.obstacle}"
    terms = _zone_terms(claim, storage) or storage_class.node_terms
    return provisioned_volume(claim, storage_class, terms)


def _plan_bound(claim: Obj, storage: Storage) -> list[Action]:
    volume, status = storage.volumes.get(Key("", volume_name_of(claim))), claim.get("status", {})
    if volume and not claim_key_of(volume):
        return [Update(PVS, with_claim_ref(volume, claim))]
    if volume is None or not is_volume_of(volume, claim):
        lost = (
            ("ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
            if volume
            else ("ClaimLost", "Bound claim has lost its PersistentVolume")
        )
        return [
            *set_status(PVCS, claim, {"phase": "Lost"}),
            RecordEvent(claim, *lost, warning=True, once=True),
        ]
    spec = (
        with_claim_ref(volume, claim)["spec"] if "uid" not in volume["spec"]["claimRef"] else volume["spec"]
    )
    if is_provisioned(volume):
        if capacity_of(volume) < request_of(claim):
            spec = {**spec, "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]}}
        if "nodeAffinity" not in spec and (terms := _zone_terms(claim, storage)):
            spec = {**spec, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    if spec is not volume["spec"]:
        return [Update(PVS, {**volume, "spec": spec})]
    bound = {"phase": "Bound", "accessModes": access_modes_of(volume), "capacity": dig(spec, "capacity")}
    return set_status(PVCS, claim, {**status, **{field: value for field, value in bound.items() if value}})


def _zone_terms(claim: Obj, storage: Storage) -> list[Obj]:
    node = storage.nodes.get(Key("", annotations_of(claim).get(SELECTED_NODE, "")))
    if not (storage.zonal and is_for_one_node(claim) and node and ZONE in labels_of(node)):
        return []
    return [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [labels_of(node)[ZONE]]}]}]


def _annotated(claim: Obj, annotations: dict[str, str]) -> Obj:
    return with_metadata(claim, annotations={**annotations_of(claim), **annotations})


def _is_shut_down(pod: Obj) -> bool:
    """Its node has confirmed the deletion, and only a finalizer keeps the object."""
    return is_terminating(pod) and pod["metadata"].get("deletionGracePeriodSeconds") == 0
