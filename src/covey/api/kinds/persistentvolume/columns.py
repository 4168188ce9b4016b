"""The columns that `kubectl get` prints for the PersistentVolume kind."""

from covey.api.columns import AGE, NAME, computed, plain
from covey.api.kinds.persistentvolumeclaim.columns import CLASS_COLUMNS, VOLUME_MODE, access_modes, phase
from covey.api.objects import Obj, dig


def _claim(volume: Obj) -> str:
    claim = dig(volume, "spec", "claimRef")
    return f"{claim.get('namespace', '')}/{claim.get('name', '')}" if claim else ""


COLUMNS = [
    NAME,
    plain("Capacity", "spec.capacity.storage", "0"),
    computed("Access Modes", lambda obj: access_modes(obj, "spec")),
    plain("Reclaim Policy", "spec.persistentVolumeReclaimPolicy"),
    computed("Status", phase),
    computed("Claim", _claim),
    *CLASS_COLUMNS,
    plain("Reason", "status.reason"),
    AGE,
    VOLUME_MODE,
]
