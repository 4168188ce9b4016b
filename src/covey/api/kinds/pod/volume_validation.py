"""Validates a pod's volumes."""

from covey.api.kinds.persistentvolumeclaim.validation import validate_claim_spec
from covey.api.kinds.pod.downward_api_validation import FILE_FIELDS, validate_field_ref, validate_resource_ref
from covey.api.objects import Obj
from covey.api.validation.formats import backstep_problem, projected_path_problem
from covey.api.validation.metadata import label_name_problem
from covey.api.validation.report import Report, items_with_paths

HOST_PATH_TYPES = (
    "",
    *("BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"),
)


def validate_volumes(spec: Obj, path: str, claims: frozenset[str], report: Report) -> set[str]:
    """Returns the names that containers may mount. A claim template replaces the volume of the same name."""
    names: set[str] = set()
    for volume, volume_path in items_with_paths(spec, "volumes", path):
        if volume["name"] in claims:
            continue
        report.check_required(volume, "name", volume_path, label_name_problem)
        report.check_unique(names, volume["name"], f"{volume_path}.name")
        kinds = [field for field in volume if field != "name"]
        report.check_exactly_one(volume, kinds, volume_path, "volume type")
        _validate_source(kinds[0], volume[kinds[0]], f"{volume_path}.{kinds[0]}", report)
    return names | claims


def _validate_source(kind: str, source: Obj, path: str, report: Report) -> None:
    _validate_mode(source, "defaultMode", path, report)
    match kind:
        case "configMap" | "secret":
            report.check_required(source, "name" if kind == "configMap" else "secretName", path)
            _validate_keys(source, path, report)
        case "downwardAPI":
            _validate_downward_files(source, path, report)
        case "projected":
            _validate_projected(source, path, report)
        case "persistentVolumeClaim":
            report.check_required(source, "claimName", path)
        case "hostPath":
            report.check_required(source, "path", path, backstep_problem)
            report.check_enum(source, "type", path, HOST_PATH_TYPES)
        case "emptyDir" if source.get("sizeLimit", "").startswith("-"):
            report.forbidden(f"{path}.sizeLimit", "SizeLimit field must be a valid resource quantity")
        case "ephemeral" if "volumeClaimTemplate" in source:
            validate_claim_spec(
                source["volumeClaimTemplate"]["spec"], f"{path}.volumeClaimTemplate.spec", report
            )
        case "ephemeral":
            report.required(f"{path}.volumeClaimTemplate")


def _validate_mode(parent: Obj, field: str, path: str, report: Report) -> None:
    if not 0 <= parent.get(field, 0) <= 0o777:
        detail = "must be a number between 0 and 0777 (octal), both inclusive"
        report.invalid(f"{path}.{field}", parent[field], detail)


def _validate_keys(source: Obj, path: str, report: Report) -> None:
    for item, item_path in items_with_paths(source, "items", path):
        report.check_required(item, "key", item_path)
        report.check_required(item, "path", item_path, projected_path_problem)
        _validate_mode(item, "mode", item_path, report)


def _validate_downward_files(source: Obj, path: str, report: Report) -> None:
    for item, item_path in items_with_paths(source, "items", path):
        report.check_required(item, "path", item_path, projected_path_problem)
        _validate_mode(item, "mode", item_path, report)
        report.check_exactly_one(
            item, ("fieldRef", "resourceFieldRef"), item_path, "fieldRef or resourceFieldRef"
        )
        if "fieldRef" in item:
            validate_field_ref(item["fieldRef"], f"{item_path}.fieldRef", FILE_FIELDS, report)
        if "resourceFieldRef" in item:
            report.check_required(item["resourceFieldRef"], "containerName", f"{item_path}.resourceFieldRef")
            validate_resource_ref(item["resourceFieldRef"], f"{item_path}.resourceFieldRef", report)


def _validate_projected(projected: Obj, path: str, report: Report) -> None:
    taken: set[str] = set()
    for projection, projection_path in items_with_paths(projected, "sources", path):
        if len(projection) > 1:
            report.forbidden(projection_path, "may not specify more than 1 volume type per source")
        for kind, source in projection.items():
            source_path = f"{projection_path}.{kind}"
            if kind in ("configMap", "secret"):
                report.check_required(source, "name", source_path)
                _validate_keys(source, source_path, report)
            elif kind == "downwardAPI":
                _validate_downward_files(source, source_path, report)
            elif kind == "serviceAccountToken":
                report.check_required(source, "path", source_path, projected_path_problem)
                report.check_range(source, "expirationSeconds", source_path, 600, 2**32)
            for item in source.get("items", ()):
                if item["path"] in taken:
                    report.invalid(path, item["path"], "conflicting duplicate paths")
                taken.add(item["path"])
