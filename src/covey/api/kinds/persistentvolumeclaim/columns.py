"""The columns that `kubectl get` prints for the PersistentVolumeClaim kind."""

from covey.api.columns import AGE, NAME, UNSET, computed, joined, listed, plain
from covey.api.objects import Obj, annotations_of, dig, is_terminating

_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}


def access_modes(obj: Obj, section: str) -> str:
    modes = listed(obj, section, "accessModes")
    return joined((short for mode, short in _MODES.items() if mode in modes), "")


def phase(obj: Obj) -> str:
    return "Terminating" if is_terminating(obj) else str(dig(obj, "status", "phase", default=""))


def _storage_class(obj: Obj) -> str:
    named: str = dig(obj, "spec", "storageClassName", default="")
    return annotations_of(obj).get("volume.beta.kubernetes.io/storage-class", named)


def _if_bound(claim: Obj, text: str) -> str:
    return text if dig(claim, "spec", "volumeName") else ""


CLASS_COLUMNS = [
    computed("StorageClass", _storage_class),
    plain("VolumeAttributesClass", "spec.volumeAttributesClassName", UNSET),
]
VOLUME_MODE = plain("VolumeMode", "spec.volumeMode", UNSET).wide()

COLUMNS = [
    NAME,
    computed("Status", phase),
    plain("Volume", "spec.volumeName"),
    computed("Capacity", lambda obj: _if_bound(obj, dig(obj, "status", "capacity", "storage") or "0")),
    computed("Access Modes", lambda obj: _if_bound(obj, access_modes(obj, "status"))),
    *CLASS_COLUMNS,
    AGE,
    VOLUME_MODE,
]
