"""Reads the fields of claims, PersistentVolumes and StorageClasses that several components need."""

import re
from fractions import Fraction

from covey.api.node_affinity import Node, NodeSelectorTerm
from covey.api.objects import Key, Obj, annotations_of, dig, name_of, namespace_of, uid_of
from covey.api.quantities import parse_quantity

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
VOLUME_PROTECTION = "kubernetes.io/pv-protection"
#: The CSI driver of covey's own volumes. A volume's handle is the name of its directory under claims/.
DRIVER = "covey.internal"
#: On a claim of an earlier release whose `volumeName`, which cannot change, is not the volume with its data.
ACTUAL_VOLUME = "covey.internal/volume"

_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_HANDLE = re.compile(r"([a-z0-9-]{0,63})_([a-z0-9.-]{1,128})_([0-9a-f-]{36})")
_ON_MANY_NODES = {"ReadWriteMany", "ReadOnlyMany"}


def class_name_of(obj: Obj) -> str | None:
    """The class of a claim or a volume. None is unset, which for a claim differs from empty."""
    name: str | None = annotations_of(obj).get(_BETA_CLASS, dig(obj, "spec", "storageClassName"))
    return name


def volume_name_of(claim: Obj) -> str:
    return annotations_of(claim).get(ACTUAL_VOLUME) or dig(claim, "spec", "volumeName") or ""


def is_bound(claim: Obj) -> bool:
    return BIND_COMPLETED in annotations_of(claim) and bool(volume_name_of(claim))


def claim_key_of(volume: Obj) -> Key | None:
    """The claim that a volume is bound to, was bound to, or is reserved for."""
    ref = dig(volume, "spec", "claimRef")
    return Key(ref.get("namespace", ""), ref.get("name", "")) if ref else None


def is_volume_of(volume: Obj, claim: Obj) -> bool:
    """Whether the volume is bound to this very claim, or reserved for one of its name."""
    uid = dig(volume, "spec", "claimRef", "uid")
    return claim_key_of(volume) == (namespace_of(claim), name_of(claim)) and uid in (None, uid_of(claim))


def access_modes_of(obj: Obj) -> list[str]:
    return dig(obj, "spec", "accessModes", default=[])  # type: ignore[no-any-return]


def is_for_one_node(claim: Obj) -> bool:
    return _ON_MANY_NODES.isdisjoint(access_modes_of(claim))


def request_of(claim: Obj) -> Fraction:
    return parse_quantity(dig(claim, "spec", "resources", "requests", "storage", default=0))


def capacity_of(volume: Obj) -> Fraction:
    return parse_quantity(dig(volume, "spec", "capacity", "storage", default=0))


def node_terms_of(volume: Obj) -> list[NodeSelectorTerm]:
    terms = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms", default=())
    return list(map(NodeSelectorTerm.of, terms))


def reaches(terms: list[NodeSelectorTerm], node: Node) -> bool:
    return not terms or any(term.matches(node) for term in terms)


def handle_for(claim: Obj) -> str:
    """The name of a claim's directory under claims/, which is also its volume's handle."""
    return f"{namespace_of(claim)}_{name_of(claim)[:128]}_{uid_of(claim)}"


def handle_problem(handle: str) -> str | None:
    return None if _HANDLE.fullmatch(handle) else "must be the name of a directory in the cluster's claims/v1"


def directory_identity(volume: Obj) -> Obj | None:
    """The namespace, name and UID after which the volume's directory under claims/ is named.

    They are those of the claim that it was provisioned for. A volume of a type that covey cannot mount gets a
    directory named after itself. One with a path of the user's has none.
    """
    spec = volume.get("spec") or {}
    if "hostPath" in spec or "local" in spec:
        return None
    handle = dig(spec, "csi", "volumeHandle", default="") if dig(spec, "csi", "driver") == DRIVER else ""
    namespace, name, uid = (
        found.groups() if (found := _HANDLE.fullmatch(handle)) else ("", name_of(volume), uid_of(volume))
    )
    return {"metadata": {"namespace": namespace, "name": name, "uid": uid}}


def is_provisioned(volume: Obj) -> bool:
    """Whether covey made the volume. It deletes and expands no other."""
    return dig(volume, "spec", "csi", "driver") == DRIVER and PROVISIONED_BY in annotations_of(volume)


def is_reclaimed(volume: Obj) -> bool:
    """Whether the volume's data goes with it."""
    return (
        is_provisioned(volume)
        and dig(volume, "spec", "persistentVolumeReclaimPolicy") == "Delete"
        and dig(volume, "status", "phase") == "Released"
        and bool(dig(volume, "spec", "claimRef", "uid"))
    )
