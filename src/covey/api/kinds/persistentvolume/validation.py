"""Validates PersistentVolume objects."""

from covey.api.errors import FieldError
from covey.api.kinds.loader import Validation
from covey.api.kinds.persistentvolumeclaim.validation import validate_access_modes
from covey.api.kinds.pod.volume_validation import HOST_PATH_TYPES
from covey.api.objects import Obj, dig
from covey.api.quantities import parse_quantity
from covey.api.validation.formats import backstep_problem
from covey.api.validation.metadata import subdomain_problem, validate_requirement
from covey.api.validation.report import Report, items_with_paths
from covey.api.volumes import DRIVER, handle_problem

#: Every other field of the spec is a type of volume.
_COMMON_FIELDS = (
    *("accessModes", "capacity", "claimRef", "mountOptions", "nodeAffinity", "persistentVolumeReclaimPolicy"),
    *("storageClassName", "volumeAttributesClassName", "volumeMode"),
)


def validate_volume(volume: Obj, old: Obj | None, report: Report) -> None:
    spec = volume["spec"]
    if old and {**spec, "claimRef": None} == {**old.get("spec", {}), "claimRef": None}:
        return  # so that one which an older covey stored unchecked can still be bound and deleted
    if not spec.get("accessModes"):
        report.required("spec.accessModes")
    validate_access_modes(spec, "spec", report)
    _validate_capacity(spec.get("capacity", {}), report)
    report.check_enum(spec, "persistentVolumeReclaimPolicy", "spec", ("Delete", "Recycle", "Retain"))
    if "nodeAffinity" in spec:
        _validate_node_affinity(spec["nodeAffinity"], report)
    _validate_source(spec, report)
    if spec.get("storageClassName"):
        report.check_optional(spec, "storageClassName", "spec", subdomain_problem)
    report.check_enum(spec, "volumeMode", "spec", ("Block", "Filesystem"))
    if old:
        _validate_update(spec, old["spec"], report)
    _warn(spec, report)


def _validate_capacity(capacity: Obj, report: Report) -> None:
    if not capacity:
        report.required("spec.capacity")
    if list(capacity) != ["storage"]:
        report.add(FieldError.unsupported("spec.capacity", capacity or None, ("storage",)))
    for name, amount in capacity.items():
        if parse_quantity(amount) <= 0:
            report.invalid(f"spec.capacity[{name}]", amount, "must be greater than zero")


def _validate_node_affinity(affinity: Obj, report: Report) -> None:
    path = "spec.nodeAffinity.required"
    if "required" not in affinity:
        report.required(path, "must specify required node constraints")
    elif not affinity["required"].get("nodeSelectorTerms"):
        report.required(f"{path}.nodeSelectorTerms", "must have at least one node selector term")
    else:
        for term, term_path in items_with_paths(affinity["required"], "nodeSelectorTerms", path):
            for field in ("matchExpressions", "matchFields"):
                for requirement, requirement_path in items_with_paths(term, field, term_path):
                    validate_requirement(requirement, requirement_path, report, ordering=True)


def _source_of(spec: Obj) -> Obj:
    return {field: value for field, value in spec.items() if field not in _COMMON_FIELDS}


def _validate_source(spec: Obj, report: Report) -> None:
    report.check_exactly_one(
        spec, sorted(_source_of(spec), key=lambda f: f != "hostPath"), "spec", "volume type"
    )
    for kind in ("hostPath", "local"):
        if kind in spec:
            report.check_required(spec[kind], "path", f"spec.{kind}", backstep_problem)
    report.check_enum(spec.get("hostPath", {}), "type", "spec.hostPath", HOST_PATH_TYPES)
    if "local" in spec and "nodeAffinity" not in spec:
        report.required("spec.nodeAffinity", "Local volume requires node affinity")
    if csi := spec.get("csi"):
        report.check_required(csi, "driver", "spec.csi")
        report.check_required(
            csi, "volumeHandle", "spec.csi", handle_problem if csi.get("driver") == DRIVER else None
        )


def _validate_update(spec: Obj, before: Obj, report: Report) -> None:
    if _source_of(spec) != _source_of(before):
        report.forbidden(
            "spec.persistentvolumesource", "spec.persistentvolumesource is immutable after creation"
        )
    report.check_immutable(spec, before, "volumeMode", "")
    if "nodeAffinity" in before:
        report.check_immutable(spec, before, "nodeAffinity", "")


def _warn(spec: Obj, report: Report) -> None:
    is_covey = dig(spec, "csi", "driver") == DRIVER
    for kind in () if is_covey else _source_of(spec).keys() - {"hostPath", "local"}:
        report.warn(f"spec.{kind}", "covey mounts a directory of its own in place of this type of volume")
    policy = spec.get("persistentVolumeReclaimPolicy")
    if policy == "Recycle" or (policy == "Delete" and not is_covey):
        report.warn("spec.persistentVolumeReclaimPolicy", "covey never deletes the data of this volume")
    for field in ("mountOptions", "volumeAttributesClassName"):
        if spec.get(field):
            report.warn(f"spec.{field}", "covey does not act on this field")
    if spec.get("volumeMode") == "Block":
        report.warn("spec.volumeMode", "a volume is a directory in covey")


VALIDATION = Validation(validate_volume)
