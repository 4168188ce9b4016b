"""The columns that `kubectl get` prints for the PersistentVolume kind."""

from covey.api.columns import AGE, NAME, computed_column, field_column
from covey.api.kinds.persistentvolumeclaim.columns import CLASS_COLUMNS, VOLUME_MODE, access_modes, phase
from covey.api.objects import Obj, dig


def _claim(volume: Obj) -> str:
    claim = dig(volume, "spec", "claimRef")
    return f"{claim.get('namespace', '')}/{claim.get('name', '')}" if claim else ""


COLUMNS = [
    NAME,
    field_column("Capacity", "spec.capacity.storage", "0"),
    computed_column("Access Modes", lambda obj: access_modes(obj, "spec")),
    field_column("Reclaim Policy", "spec.persistentVolumeReclaimPolicy"),
    computed_column("Status", phase),
    computed_column("Claim", _claim),
    *CLASS_COLUMNS,
    field_column("Reason", "status.reason"),
    AGE,
    VOLUME_MODE,
]
