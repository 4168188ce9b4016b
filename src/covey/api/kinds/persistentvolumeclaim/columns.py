"""Rows of claims, volumes and their classes."""

from covey.api.columns import AGE, NAME, UNSET, computed, joined, listed, plain
from covey.api.objects import Obj, annotations_of, dig, is_terminating, name_of

_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}


def _modes(obj: Obj, section: str) -> str:
    modes = listed(obj, section, "accessModes")
    return joined((short for mode, short in _MODES.items() if mode in modes), "")


def _phase(obj: Obj) -> str:
    return "Terminating" if is_terminating(obj) else str(dig(obj, "status", "phase", default=""))


def _class(obj: Obj) -> str:
    named: str = dig(obj, "spec", "storageClassName", default="")
    return annotations_of(obj).get("volume.beta.kubernetes.io/storage-class", named)


def _if_bound(claim: Obj, text: str) -> str:
    return text if dig(claim, "spec", "volumeName") else ""


def _claim(volume: Obj) -> str:
    claim = dig(volume, "spec", "claimRef")
    return f"{claim.get('namespace', '')}/{claim.get('name', '')}" if claim else ""


def _class_name(storage_class: Obj) -> str:
    is_default = annotations_of(storage_class).get("storageclass.kubernetes.io/is-default-class") == "true"
    return name_of(storage_class) + " (default)" * is_default


def _audiences(driver: Obj) -> str:
    return joined((request.get("audience", "") for request in listed(driver, "spec", "tokenRequests")), UNSET)


_CLASSES = [
    computed("StorageClass", _class),
    plain("VolumeAttributesClass", "spec.volumeAttributesClassName", UNSET),
]
_VOLUME_MODE = plain("VolumeMode", "spec.volumeMode", UNSET).wide()
COLUMNS = {
    "PersistentVolumeClaim": [
        NAME,
        computed("Status", _phase),
        plain("Volume", "spec.volumeName"),
        computed("Capacity", lambda obj: _if_bound(obj, dig(obj, "status", "capacity", "storage") or "0")),
        computed("Access Modes", lambda obj: _if_bound(obj, _modes(obj, "status"))),
        *_CLASSES,
        AGE,
        _VOLUME_MODE,
    ],
    "PersistentVolume": [
        NAME,
        plain("Capacity", "spec.capacity.storage", "0"),
        computed("Access Modes", lambda obj: _modes(obj, "spec")),
        plain("Reclaim Policy", "spec.persistentVolumeReclaimPolicy"),
        computed("Status", _phase),
        computed("Claim", _claim),
        *_CLASSES,
        plain("Reason", "status.reason"),
        AGE,
        _VOLUME_MODE,
    ],
    "StorageClass": [
        NAME._replace(cell=lambda obj, _: _class_name(obj)),
        plain("Provisioner", "provisioner"),
        plain("ReclaimPolicy", "reclaimPolicy", "Delete"),
        plain("VolumeBindingMode", "volumeBindingMode", "Immediate"),
        plain("AllowVolumeExpansion", "allowVolumeExpansion", False),
        AGE,
    ],
    "CSIDriver": [
        NAME,
        plain("AttachRequired", "spec.attachRequired", True),
        plain("PodInfoOnMount", "spec.podInfoOnMount", False),
        plain("StorageCapacity", "spec.storageCapacity", False),
        computed("TokenRequests", _audiences),
        plain("RequiresRepublish", "spec.requiresRepublish", False),
        computed("Modes", lambda obj: joined(listed(obj, "spec", "volumeLifecycleModes"))),
        AGE,
    ],
}
