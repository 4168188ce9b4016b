"""Sets Kubernetes' defaults for the StorageClass kind."""

from covey.api.decoding.defaulting import default_fields

DEFAULTS = {
    "api.storage.v1.StorageClass": default_fields(reclaimPolicy="Delete", volumeBindingMode="Immediate")
}
