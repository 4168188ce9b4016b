"""Decoders for scalar fields. Each returns the canonical value or raises DecodeError."""

import binascii
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from covey.api.decoding.field_path import DecodeError, Path, check_depth, json_type
from covey.api.objects import MAX_DEPTH
from covey.api.quantities import canonical_quantity

#: (value, its path, a list that collects the paths of unknown fields) -> the value as stored
Decoder = Callable[[Any, Path, list[Path]], Any]

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


def type_error(value: Any, path: Path, wanted: str) -> DecodeError:
    shown = f"number {value}" if json_type(value) in ("integer", "number") else json_type(value)
    hint = " (quote it)" if wanted == "string" and isinstance(value, int | float) else ""
    return DecodeError(path, f"cannot unmarshal {shown} into a field of type {wanted}{hint}")


def string(value: Any, path: Path, _: list[Path]) -> str:
    if not isinstance(value, str):
        raise type_error(value, path, "string")
    return str(value)


def boolean(value: Any, path: Path, _: list[Path]) -> bool:
    if not isinstance(value, bool):
        raise type_error(value, path, "boolean")
    return value


def number(value: Any, path: Path, _: list[Path]) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise type_error(value, path, "number")
    return value


def _integer(bits: int) -> Decoder:
    bound = 1 << bits - 1

    def decode(value: Any, path: Path, _: list[Path]) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not -bound <= value < bound:
            raise type_error(value, path, f"int{bits}")
        return value

    return decode


int32, int64 = _integer(32), _integer(64)


def int_or_string(value: Any, path: Path, unknown: list[Path]) -> Any:
    return str(value) if isinstance(value, str) else int32(value, path, unknown)


def quantity(value: Any, path: Path, _: list[Path]) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise type_error(value, path, "quantity")
    try:
        return canonical_quantity(value)
    except ValueError as error:
        raise DecodeError(path, str(error)) from None


def base64(value: Any, path: Path, unknown: list[Path]) -> str:
    text = string(value, path, unknown).replace("\n", "").replace("\r", "")
    try:
        data = binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        raise DecodeError(path, "illegal base64 data") from None
    return binascii.b2a_base64(data, newline=False).decode()


def parse_rfc3339(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text).astimezone(UTC) if _RFC_3339.fullmatch(text) else None
    except (ValueError, OverflowError):
        return None


def _time_decoder(precision: str) -> Decoder:
    def decode(value: Any, path: Path, unknown: list[Path]) -> str:
        instant = parse_rfc3339(string(value, path, unknown))
        if instant is None:
            raise DecodeError(path, f"cannot parse {value[:40]!r} as a time such as 2006-01-02T15:04:05Z")
        if precision == "microseconds" and not re.search(r"\.\d{6}\D", value):
            raise DecodeError(path, f"cannot parse {value!r} as a time such as 2006-01-02T15:04:05.000000Z")
        return instant.isoformat(timespec=precision).replace("+00:00", "Z")

    return decode


time, micro_time = _time_decoder("seconds"), _time_decoder("microseconds")


def raw_json(value: Any, path: Path, _: list[Path]) -> Any:
    check_depth(value, path)
    return value


def field_set(value: Any, path: Path, _: list[Path]) -> Any:
    """Decodes `fieldsV1`, which mirrors the whole object from a few levels down and so may nest deeper."""
    if not isinstance(value, dict):
        raise type_error(value, path, "object")
    check_depth(value, path, MAX_DEPTH + 10)
    return value
