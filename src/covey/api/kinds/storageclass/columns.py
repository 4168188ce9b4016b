"""The columns that `kubectl get` prints for the StorageClass kind."""

from covey.api.columns import AGE, NAME, plain
from covey.api.objects import Obj, annotations_of, name_of


def _class_name(storage_class: Obj) -> str:
    is_default = annotations_of(storage_class).get("storageclass.kubernetes.io/is-default-class") == "true"
    return name_of(storage_class) + " (default)" * is_default


COLUMNS = [
    NAME._replace(cell=lambda obj, _: _class_name(obj)),
    plain("Provisioner", "provisioner"),
    plain("ReclaimPolicy", "reclaimPolicy", "Delete"),
    plain("VolumeBindingMode", "volumeBindingMode", "Immediate"),
    plain("AllowVolumeExpansion", "allowVolumeExpansion", False),
    AGE,
]
