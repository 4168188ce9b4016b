"""The `additionalPrinterColumns` of a CustomResourceDefinition."""

from typing import Any

import orjson

from covey.api.columns import AGE, NAME, Column, age
from covey.api.objects import Obj
from covey.apiserver.tables.jsonpath import find


def custom_columns(version: Obj) -> list[Column]:
    declared = version.get("additionalPrinterColumns")
    return [NAME, *map(_column, declared)] if declared else [NAME, AGE._replace(type="date")]


def _column(declared: Obj) -> Column:
    path, kind = declared.get("jsonPath", ""), declared.get("type", "string")
    return Column(
        declared.get("name", ""),
        lambda obj, now: _cell(next(iter(find(path, obj)), None), kind, now),
        declared.get("priority", 0),
        kind,
        declared.get("format", ""),
        declared.get("description", f"Custom resource definition column (in JSONPath format): {path}"),
    )


def _cell(value: Any, kind: str, now: float) -> Any:
    """Returns the cell for a value, or None if the value is missing or of another type."""
    match kind, value:
        case ("string", str()) | ("boolean", bool()):
            return value
        case "string", _ if value is not None:
            return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
        case "date", str():
            return age(value, now)
        case "integer" | "number", int() | float() if not isinstance(value, bool):
            return int(value) if kind == "integer" and abs(value) < 1 << 63 else value
    return None
