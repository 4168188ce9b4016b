"""Validates PersistentVolumeClaim objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj, dig
from covey.api.quantities import parse_quantity
from covey.api.validation.metadata import (
    label_name_problem,
    subdomain_problem,
    validate_labels_and_annotations,
    validate_selector,
)
from covey.api.validation.report import Report, items_with_paths
from covey.api.validation.unsupported_fields import warn_about_claim

_ACCESS_MODES = ("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")


def validate_access_modes(spec: Obj, path: str, report: Report) -> None:
    modes = spec.get("accessModes", ())
    for mode in modes:
        report.check_enum({"accessModes": mode}, "accessModes", path, _ACCESS_MODES)
    if "ReadWriteOncePod" in modes and len(set(modes)) > 1:
        report.forbidden(f"{path}.accessModes", "may not use ReadWriteOncePod with other access modes")


def validate_claim_spec(spec: Obj, path: str, report: Report) -> None:
    if not spec.get("accessModes"):
        report.required(f"{path}.accessModes", "at least 1 access mode is required")
    validate_access_modes(spec, path, report)
    size = dig(spec, "resources", "requests", "storage")
    if size is None:
        report.required(f"{path}.resources[storage]")
    elif parse_quantity(size) <= 0:
        report.invalid(f"{path}.resources[storage]", size, "must be greater than zero")
    if spec.get("storageClassName"):
        report.check_optional(spec, "storageClassName", path, subdomain_problem)
    report.check_enum(spec, "volumeMode", path, ("Block", "Filesystem"))
    validate_selector(spec.get("selector", {}), f"{path}.selector", report)


def validate_claim_templates(parent: Obj, path: str, report: Report) -> frozenset[str]:
    """Validates `volumeClaimTemplates` and returns their names, which become volume names."""
    names: set[str] = set()
    for claim, claim_path in items_with_paths(parent, "volumeClaimTemplates", path):
        meta = claim["metadata"]
        report.check_required(meta, "name", f"{claim_path}.metadata", label_name_problem)
        report.check_unique(names, meta.get("name", ""), f"{claim_path}.metadata.name")
        validate_labels_and_annotations(meta, f"{claim_path}.metadata", report)
        validate_claim_spec(claim["spec"], f"{claim_path}.spec", report)
        warn_about_claim(claim["spec"], f"{claim_path}.spec", report)
    return frozenset(names)


def validate_claim(claim: Obj, old: Obj | None, report: Report) -> None:
    spec = claim["spec"]
    validate_claim_spec(spec, "spec", report)
    warn_about_claim(spec, "spec", report)
    if old is None or report.errors or spec == old["spec"]:
        return
    before, is_bound = old["spec"], dig(old, "status", "phase") == "Bound"
    mutable = {field for field in ("volumeName", "storageClassName") if field not in before}
    mutable |= {"resources", "volumeAttributesClassName"} if is_bound else set()
    if any(spec.get(field) != before.get(field) for field in {*spec, *before} - mutable):
        detail = "spec is immutable after creation except resources.requests and volumeAttributesClassName"
        report.forbidden("spec", f"{detail} for bound claims")
    size, previous = (parse_quantity(s["resources"]["requests"]["storage"]) for s in (spec, before))
    if size < previous and size <= parse_quantity(dig(old, "status", "capacity", "storage", default=0)):
        report.forbidden("spec.resources.requests.storage", "field can not be less than status.capacity")


VALIDATION = Validation(validate_claim)
