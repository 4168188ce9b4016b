"""The columns that `kubectl get` prints for the PersistentVolumeClaim kind."""

from covey.api.columns import AGE, NAME, UNSET, computed_column, field_column, join_commas, list_at
from covey.api.objects import Obj, annotations_of, dig, is_terminating

_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}


def access_modes(obj: Obj, section: str) -> str:
    modes = list_at(obj, section, "accessModes")
    return join_commas((short for mode, short in _MODES.items() if mode in modes), "")


def phase(obj: Obj) -> str:
    return "Terminating" if is_terminating(obj) else str(dig(obj, "status", "phase", default=""))


def _storage_class(obj: Obj) -> str:
    named: str = dig(obj, "spec", "storageClassName", default="")
    return annotations_of(obj).get("volume.beta.kubernetes.io/storage-class", named)


def _if_bound(claim: Obj, text: str) -> str:
    return text if dig(claim, "spec", "volumeName") else ""


CLASS_COLUMNS = [
    computed_column("StorageClass", _storage_class),
    field_column("VolumeAttributesClass", "spec.volumeAttributesClassName", UNSET),
]
VOLUME_MODE = field_column("VolumeMode", "spec.volumeMode", UNSET).wide()

COLUMNS = [
    NAME,
    computed_column("Status", phase),
    field_column("Volume", "spec.volumeName"),
    computed_column("Capacity", lambda obj: _if_bound(obj, dig(obj, "status", "capacity", "storage") or "0")),
    computed_column("Access Modes", lambda obj: _if_bound(obj, access_modes(obj, "status"))),
    *CLASS_COLUMNS,
    AGE,
    VOLUME_MODE,
]
