"""Sets Kubernetes' defaults for the PersistentVolume kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {
    "api.core.v1.PersistentVolumeSpec": default_fields(
        persistentVolumeReclaimPolicy="Retain", volumeMode="Filesystem"
    )
}
