"""The keywords of a custom resource's schema that constrain one value: types, enums, bounds and formats."""

import binascii
import ipaddress
import operator
import re
from collections.abc import Callable, Iterator
from datetime import date
from fractions import Fraction
from functools import partial
from typing import Any

import orjson

from covey.api.decoding.field_path import Path, format_path, json_type
from covey.api.decoding.scalars import parse_rfc3339
from covey.api.errors import FieldError
from covey.api.objects import Obj, is_same
from covey.api.validation.patterns import satisfies

Constraint = Callable[[Any, Path], FieldError | None]

_NUMBERS = ("integer", "number")
_FORMATS: dict[str, Callable[[str], object]] = {  # each returns None or raises for a bad value
    "date-time": lambda text: parse_rfc3339(text.upper()),
    "date": date.fromisoformat,
    "byte": lambda text: binascii.a2b_base64(text, strict_mode=True),
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "cidr": lambda text: ipaddress.ip_interface(text) if "/" in text else None,
    "uuid": lambda text: re.fullmatch(r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", text),
}
_SIZES = (
    ("minLength", "string", operator.ge, "should be at least {} chars long"),
    ("maxLength", "string", operator.le, "may not be more than {} chars long"),
    ("minItems", "array", operator.ge, "should have at least {} items"),
    ("minProperties", "object", operator.ge, "should have at least {} properties"),
)


def violation(value: Any, path: Path, rule: str) -> FieldError:
    return FieldError.invalid(format_path(path), value, f"{format_path(path)} in body {rule}".strip())


def type_constraint(schema: Obj) -> Constraint:
    declared = schema.get("type", "")
    wanted = "integer,string" if schema.get("x-kubernetes-int-or-string") else declared
    accepted = _NUMBERS if wanted == "number" else wanted.split(",")

    def constraint(value: Any, path: Path) -> FieldError | None:
        found = json_type(value)
        if not wanted or found in accepted:
            return None
        return violation(found, path, f'must be of type {wanted}: "{found}"')

    return constraint


def value_constraints(schema: Obj) -> Iterator[Constraint]:
    if "enum" in schema:
        yield _enum(tuple(schema["enum"]))
    yield from _bounds(schema)
    for keyword, kind, holds, rule in _SIZES:
        if keyword in schema:
            yield _size(kind, holds, schema[keyword], rule)
    for keyword, kind in (("maxItems", "array"), ("maxProperties", "object")):
        if keyword in schema:
            yield _at_most(kind, schema[keyword])
    if pattern := schema.get("pattern"):
        yield _rule(("string",), partial(satisfies, pattern), f"should match '{pattern}'")
    if (name := schema.get("format")) in _FORMATS:
        yield _rule(("string",), partial(has_format, name), f"must be of type {name}")
    if schema.get("x-kubernetes-list-type") in ("set", "map"):
        yield _distinct(schema.get("x-kubernetes-list-map-keys", ()))


def _bounds(schema: Obj) -> Iterator[Constraint]:
    low, high, step = schema.get("minimum"), schema.get("maximum"), schema.get("multipleOf")
    if low is not None and schema.get("exclusiveMinimum"):
        yield _rule(_NUMBERS, lambda n: n > low, f"should be greater than {low}")
    elif low is not None:
        yield _rule(_NUMBERS, lambda n: n >= low, f"should be greater than or equal to {low}")
    if high is not None and schema.get("exclusiveMaximum"):
        yield _rule(_NUMBERS, lambda n: n < high, f"should be less than {high}")
    elif high is not None:
        yield _rule(_NUMBERS, lambda n: n <= high, f"should be less than or equal to {high}")
    if step:
        exact = Fraction(str(step))
        yield _rule(_NUMBERS, lambda n: Fraction(str(n)) % exact == 0, f"should be a multiple of {step}")
    if bits := {"int32": 32, "int64": 64}.get(schema.get("format", "")):
        bound = 1 << bits - 1
        yield _rule(("integer",), lambda n: -bound <= n < bound, f"must be of type int{bits}")


def _rule(kinds: tuple[str, ...], holds: Callable[[Any], object], rule: str) -> Constraint:
    return lambda v, path: violation(v, path, rule) if json_type(v) in kinds and not holds(v) else None


def _size(kind: str, holds: Callable[[int, int], bool], limit: int, rule: str) -> Constraint:
    return _rule((kind,), lambda value: holds(len(value), limit), rule.format(limit))


def _at_most(kind: str, limit: int) -> Constraint:
    def constraint(value: Any, path: Path) -> FieldError | None:
        if json_type(value) != kind or len(value) <= limit:
            return None
        message = f"Too many: {len(value)}: must have at most {limit} item{'' if limit == 1 else 's'}"
        return FieldError(format_path(path), "FieldValueTooMany", message)

    return constraint


def _enum(choices: tuple[Any, ...]) -> Constraint:
    def constraint(value: Any, path: Path) -> FieldError | None:
        is_listed = any(is_same(value, choice) for choice in choices)
        return None if is_listed else FieldError.unsupported(format_path(path), value, choices)

    return constraint


def has_format(name: str, text: str) -> bool:
    try:
        return _FORMATS[name](text) is not None
    except ValueError:
        return False


def _distinct(keys: list[str]) -> Constraint:
    def constraint(value: Any, path: Path) -> FieldError | None:
        seen = set()
        for index, item in enumerate(value if isinstance(value, list) else ()):
            identity = {key: item.get(key) for key in keys} if keys and isinstance(item, dict) else item
            if (encoded := orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)) in seen:
                return FieldError.duplicate(format_path((path, index)), identity)
            seen.add(encoded)
        return None

    return constraint
