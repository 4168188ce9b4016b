"""Sets Kubernetes' defaults for the PersistentVolumeClaim kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {
    "api.core.v1.PersistentVolumeClaimSpec": default_fields(volumeMode="Filesystem"),
    "api.core.v1.PersistentVolumeClaimStatus": default_fields(phase="Pending"),
}
