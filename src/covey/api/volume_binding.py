"""The rules by which a claim gets a volume, which the scheduler and the claims' controller share."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Protocol
from zlib import crc32

from covey.api.objects import (
    Key,
    Obj,
    annotations_of,
    dig,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
    with_metadata,
)
from covey.api.pods import claim_names
from covey.api.resources import PVS
from covey.api.selectors import Selector
from covey.api.volumes import (
    BOUND_BY_CONTROLLER,
    DRIVER,
    PROVISIONED_BY,
    VOLUME_PROTECTION,
    access_modes_of,
    capacity_of,
    claim_key_of,
    class_name_of,
    handle_for,
    is_volume_of,
    request_of,
)

_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Lister(Protocol):
    def get(self, key: Key) -> Obj | None: ...

    def all(self) -> Collection[Obj]: ...

    def find(self, indexer: Callable[[Obj], Iterable[Hashable]], value: Hashable) -> list[Obj]: ...


def pods_by_claim(pod: Obj) -> list[Key]:
    return [Key(namespace_of(pod), name) for name in claim_names(pod)]


def volumes_by_taker(volume: Obj) -> tuple[Key | str]:
    """Indexes a volume under its claim's key, or if it has no claim under its class."""
    return (claim_key_of(volume) or class_name_of(volume) or "",)


def ephemeral_template(pod: Obj, claim_name: str) -> Obj | None:
    """The template, if the claim is that of one of the pod's generic ephemeral volumes."""
    for volume in pod["spec"].get("volumes", ()):
        if "ephemeral" in volume and claim_name == f"{name_of(pod)}-{volume['name']}":
            return volume["ephemeral"].get("volumeClaimTemplate")  # type: ignore[no-any-return]
    return None


def ownership_problem(pod: Obj, claim: Obj) -> str | None:
    """A pod may use the claim of its ephemeral volume only if it was made for that pod."""
    owners = (owner["uid"] for owner in claim["metadata"].get("ownerReferences", ()))
    if ephemeral_template(pod, name_of(claim)) is None or uid_of(pod) in owners:
        return None
    return f"PVC {key_of(claim)} was not created for pod {key_of(pod)} (pod is not owner)"


@dataclass(frozen=True, slots=True)
class ClaimClass:
    """What a claim's StorageClass means for it."""

    #: None if the claim names no class and there is no default one.
    name: str | None
    #: Empty if there is no such class. covey then provisions a volume at the claim's first consumer.
    obj: Obj
    #: Why no volume can be provisioned, if none can.
    obstacle: str

    @property
    def delays_binding(self) -> bool:
        """Whether the scheduler, and not the controller, chooses among the static volumes."""
        return self.obj.get("volumeBindingMode") == "WaitForFirstConsumer"

    @property
    def waits_for_consumer(self) -> bool:
        return self.delays_binding or not (self.obj or self.obstacle)

    @property
    def node_terms(self) -> list[Obj]:
        """`allowedTopologies`, as the terms of a node selector."""
        return [
            {"matchExpressions": [{**each, "operator": "In"} for each in term["matchLabelExpressions"]]}
            for term in self.obj.get("allowedTopologies", ())
            if "matchLabelExpressions" in term
        ]


def class_of(claim: Obj, classes: Collection[Obj]) -> ClaimClass:
    name = class_name_of(claim)
    if name is None:
        defaults = (c for c in classes if "true" in map(annotations_of(c).get, _DEFAULT_CLASS))
        newest_first = sorted(sorted(defaults, key=name_of), key=_created, reverse=True)
        name = name_of(newest_first[0]) if newest_first else None
    found = next((each for each in classes if name_of(each) == name), {})
    if name == "":
        obstacle = "no storage class is set"
    elif found.get("provisioner") == _NO_PROVISIONER:
        obstacle = f'storage class "{name}" has no provisioner'
    else:
        obstacle = "a claim with a selector is never provisioned" if dig(claim, "spec", "selector") else ""
    return ClaimClass(name, found, obstacle)


def _created(obj: Obj) -> str:
    return str(obj["metadata"].get("creationTimestamp"))


def mismatch(volume: Obj, claim: Obj, class_name: str | None) -> str | None:
    """Why a volume cannot serve a claim, as upstream's checkVolumeSatisfyClaim."""
    if is_terminating(volume):
        return f'the volume is marked for deletion "{name_of(volume)}"'
    if capacity_of(volume) < request_of(claim):
        return "requested PV is too small"
    if (class_name_of(volume) or "") != (class_name or "") and not is_volume_of(volume, claim):
        return "storageClassName does not match"
    if len({dig(each, "spec", "volumeMode", default="Filesystem") for each in (volume, claim)}) > 1:
        return "incompatible volumeMode"
    if not set(access_modes_of(claim)) <= set(access_modes_of(volume)):
        return "incompatible accessMode"
    return None


def reserved_volume(claim: Obj, volumes: Lister) -> Obj | None:
    """The volume whose `claimRef` names the claim. One that has its UID is half bound, and comes first."""
    own = [volume for volume in volumes.find(volumes_by_taker, key_of(claim)) if is_volume_of(volume, claim)]
    half_bound = (volume for volume in own if "uid" in volume["spec"]["claimRef"])
    return next(half_bound, None) or next((v for v in own if not mismatch(v, claim, None)), None)


def available_volumes(claim: Obj, class_name: str | None, volumes: Lister) -> list[Obj]:
    """The free volumes that suit a claim, best first: those with the fewest access modes, then the smallest.

    Each claim orders equal volumes in its own way, so that many claims do not all race for one.
    """
    selector = Selector.from_spec(dig(claim, "spec", "selector", default={}))
    suitable = (
        volume
        for volume in volumes.find(volumes_by_taker, class_name or "")
        if selector.matches(labels_of(volume)) and not mismatch(volume, claim, class_name)
    )
    return sorted(
        suitable,
        key=lambda v: (
            len(access_modes_of(v)),
            capacity_of(v),
            crc32(f"{uid_of(claim)}{uid_of(v)}".encode()),
        ),
    )


def with_claim_ref(volume: Obj, claim: Obj) -> Obj:
    if not is_volume_of(volume, claim):
        volume = with_metadata(volume, annotations={**annotations_of(volume), BOUND_BY_CONTROLLER: "yes"})
    return {**volume, "spec": {**volume["spec"], "claimRef": _reference_to(claim)}}


def provisioned_volume(claim: Obj, storage_class: ClaimClass, node_terms: list[Obj]) -> Obj:
    spec = {
        "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
        "accessModes": access_modes_of(claim),
        "volumeMode": claim["spec"].get("volumeMode", "Filesystem"),
        "persistentVolumeReclaimPolicy": storage_class.obj.get("reclaimPolicy", "Delete"),
        "csi": {"driver": DRIVER, "volumeHandle": handle_for(claim)},
        "claimRef": _reference_to(claim),
    }
    if storage_class.name:
        spec["storageClassName"] = storage_class.name
    if node_terms:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": node_terms}}
    metadata = {
        "name": f"pvc-{uid_of(claim)}",
        "annotations": {PROVISIONED_BY: storage_class.obj.get("provisioner") or DRIVER},
        "finalizers": [VOLUME_PROTECTION],
    }
    return {"apiVersion": "v1", "kind": PVS.kind, "metadata": metadata, "spec": spec}


def _reference_to(claim: Obj) -> Obj:
    return {"apiVersion": "v1", "kind": claim["kind"], **key_of(claim)._asdict(), "uid": uid_of(claim)}
