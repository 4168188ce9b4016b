"""The columns that `kubectl get` prints for the StorageClass kind."""

from covey.api.columns import AGE, NAME, field_column
from covey.api.objects import Obj, annotations_of, name_of


def _class_name(storage_class: Obj) -> str:
    is_default = annotations_of(storage_class).get("storageclass.kubernetes.io/is-default-class") == "true"
    return name_of(storage_class) + (" (default)" if is_default else "")


COLUMNS = [
    NAME._replace(cell=lambda obj, _: _class_name(obj)),
    field_column("Provisioner", "provisioner"),
    field_column("ReclaimPolicy", "reclaimPolicy", "Delete"),
    field_column("VolumeBindingMode", "volumeBindingMode", "Immediate"),
    field_column("AllowVolumeExpansion", "allowVolumeExpansion", False),
    AGE,
]
