"""A custom resource's values as a rule sees them: typed by their schema, and with escaped field names."""

import base64
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from covey.api.objects import Obj

_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_KEYWORDS = frozenset(
    [
        "true",
        "false",
        "null",
        "in",
        "as",
        "break",
        "const",
        "continue",
        "else",
        "for",
        "function",
        "if",
        "import",
        "let",
        "loop",
        "package",
        "namespace",
        "return",
        "var",
        "void",
        "while",
    ]
)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_STRING = {"type": "string"}
_ENVELOPE = {
    "apiVersion": _STRING,
    "kind": _STRING,
    "metadata": {"type": "object", "properties": {"name": _STRING, "generateName": _STRING}},
}


def fields_of(schema: Obj) -> dict[str, tuple[str, Obj]]:
    """By the name that a rule selects it by: a field's own name, and its schema."""
    properties = schema.get("properties", {}) | (
        _ENVELOPE if schema.get("x-kubernetes-embedded-resource") else {}
    )
    fields = {
        re.sub(r"__|[./-]", lambda found: _ESCAPES[found[0]], name): (name, child)
        for name, child in properties.items()
    }
    return fields | {f"__{name}__": fields[name] for name in _KEYWORDS & fields.keys()}


def typed(value: Any, schema: Obj, *, sort: bool) -> Any:
    """With `sort`, lists of type set or map are put in one order, so that `==` ignores their order."""
    if isinstance(value, dict):
        if isinstance(each := schema.get("additionalProperties"), dict):
            return {key: typed(item, each, sort=sort) for key, item in value.items()}
        if schema.get("type") != "object":
            return value
        return {
            field: typed(value[name], child, sort=sort)
            for field, (name, child) in fields_of(schema).items()
            if value.get(name) is not None
        }
    if isinstance(value, list):
        if sort and schema.get("x-kubernetes-list-type") in ("set", "map"):
            value = sorted(value, key=lambda item: orjson.dumps(item, option=orjson.OPT_SORT_KEYS))
        return [typed(item, schema.get("items", {}), sort=sort) for item in value]
    if schema.get("type") == "number" and isinstance(value, int):
        return float(value)
    return _formatted(value, schema.get("format", "")) if isinstance(value, str) else value


def _formatted(text: str, format_: str) -> Any:
    if format_ == "byte":
        return base64.b64decode(text)
    if format_ in ("date", "date-time"):
        instant = datetime.fromisoformat(text.upper())
        return as_message(instant if instant.tzinfo else instant.replace(tzinfo=UTC))
    if format_ == "duration":
        parts = re.findall(r"(\d+\.?\d*|\.\d+)\s*(ns|us|µs|ms|s|m|h|d)", text)
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        return as_message(timedelta(seconds=-seconds if text.startswith("-") else seconds))
    return text


def as_message(value: Any) -> Any:
    """The CEL library takes times only as protobuf messages."""
    if not isinstance(value, datetime | timedelta):
        return value
    from google.protobuf import duration_pb2, timestamp_pb2

    if isinstance(value, datetime):
        (stamp := timestamp_pb2.Timestamp()).FromDatetime(value)
        return stamp
    (length := duration_pb2.Duration()).FromTimedelta(value)
    return length
