"""Validates the downward API: `fieldRef` and `resourceFieldRef`."""

import re

from covey.api.objects import Obj
from covey.api.validation.metadata import key_problem
from covey.api.validation.report import Report

FILE_FIELDS = (
    "metadata.annotations",
    "metadata.labels",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
)
VARIABLE_FIELDS = (
    *("metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_RESOURCES = tuple(
    f"{side}.{name}" for side in ("limits", "requests") for name in ("cpu", "ephemeral-storage", "memory")
)
_BYTE_DIVISORS = ("1", "1k", *(f"1{unit}" for unit in "MGTPE"), *(f"1{unit}i" for unit in "KMGTPE"))


def validate_field_ref(reference: Obj, path: str, supported: tuple[str, ...], report: Report) -> None:
    report.check_enum(reference, "apiVersion", path, ("v1",))
    if found := _SUBSCRIPT.fullmatch(reference["fieldPath"]):
        report.check_syntax(path, found[2] if found[1] == "labels" else found[2].lower(), key_problem)
    else:
        report.check_enum(reference, "fieldPath", path, supported)


def validate_resource_ref(reference: Obj, path: str, report: Report) -> None:
    resource, divisor = reference["resource"], reference["divisor"]
    if not resource.startswith(("limits.hugepages-", "requests.hugepages-")):
        report.check_enum(reference, "resource", path, _RESOURCES)
    divisors = ("1m", "1") if resource.endswith(".cpu") else _BYTE_DIVISORS
    if divisor != "0" and divisor not in divisors:
        detail = f"only divisor's values {', '.join(divisors)} are supported with this resource"
        report.invalid(f"{path}.divisor", divisor, detail)
