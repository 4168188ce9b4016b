"""Validates ConfigMap objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.validation.formats import config_key_problem
from covey.api.validation.report import Report

MAX_DATA_BYTES = 1024 * 1024


def validate_config_map(obj: Obj, old: Obj | None, report: Report) -> None:
    text, binary = obj.get("data", {}), obj.get("binaryData", {})
    size = sum(len(value.encode()) for value in text.values()) + decoded_size(binary)
    validate_data(obj, old, ("data", "binaryData"), size, report)
    for key in text.keys() & binary.keys():
        report.invalid(f"data[{key}]", key, "duplicate of key present in binaryData")


def decoded_size(encoded: dict[str, str]) -> int:
    return sum(len(value.rstrip("=")) * 3 // 4 for value in encoded.values())


def validate_data(obj: Obj, old: Obj | None, fields: tuple[str, ...], size: int, report: Report) -> None:
    for field in fields:
        for key in obj.get(field, ()):
            report.check_syntax(f"{field}[{key[:253]}]", key, config_key_problem)
    if size > MAX_DATA_BYTES:
        report.too_long("data", MAX_DATA_BYTES)
    if old and old.get("immutable"):
        for field in ("immutable", *fields):
            if obj.get(field) != old.get(field):
                report.forbidden(field, "field is immutable when `immutable` is set")


VALIDATION = Validation(validate_config_map)
