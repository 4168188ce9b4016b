"""Prunes, defaults and validates a custom resource by its structural schema."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from covey.api.decoding.field_path import Path, spell
from covey.api.decoding.structs import decoder
from covey.api.errors import FieldError
from covey.api.objects import Obj, clone
from covey.api.schema import OBJECT_META
from covey.api.validation.report import Full, Report
from covey.api.validation.schema_constraints import Constraint, type_constraint, value_constraints, violation

_JUNCTORS: dict[str, tuple[Callable[[list[bool]], bool], str]] = {
    "allOf": (all, "must validate all the schemas (allOf)"),
    "anyOf": (any, "must validate at least one schema (anyOf)"),
    "oneOf": (lambda passed: sum(passed) == 1, "must validate one and only one schema (oneOf)"),
    "not": (lambda passed: not any(passed), "must not validate the schema (not)"),
}


class Shape:
    """One node of a schema. Its children and constraints are compiled when a value first reaches them."""

    def __init__(self, schema: Obj, *, is_resource: bool = False) -> None:
        self._schema = schema
        self._is_resource = is_resource or schema.get("x-kubernetes-embedded-resource", False)
        self._is_open = schema.get("x-kubernetes-preserve-unknown-fields", False)
        self._is_nullable = schema.get("nullable", False)

    @cached_property
    def _properties(self) -> dict[str, "Shape"]:
        return {name: Shape(schema) for name, schema in self._schema.get("properties", {}).items()}

    @cached_property
    def _others(self) -> "Shape | None":
        schema = self._schema.get("additionalProperties", False)
        return _ANYTHING if schema is True else None if schema is False else Shape(schema)

    @cached_property
    def _items(self) -> "Shape":
        return Shape(self._schema["items"]) if "items" in self._schema else _ANYTHING

    @cached_property
    def _defaults(self) -> Obj:
        return {
            name: p["default"] for name, p in self._schema.get("properties", {}).items() if "default" in p
        }

    @cached_property
    def _has_type(self) -> Constraint:
        return type_constraint(self._schema)

    @cached_property
    def _constraints(self) -> list[Constraint]:
        junctors = [
            _junctor(keyword, self._schema[keyword]) for keyword in _JUNCTORS if keyword in self._schema
        ]
        return [*value_constraints(self._schema), *junctors]

    def normalize(self, value: Any, path: Path, unknown: list[Path]) -> Any:
        """`value` with defaults, and without the unknown fields and nulls that the schema does not allow."""
        if self is _ANYTHING:
            return value
        if value is None:
            return None if self._is_nullable else clone(self._schema.get("default"))
        if isinstance(value, dict):
            return self._normalize_object(value, path, unknown)
        if isinstance(value, list | tuple):
            return [self._items.normalize(item, (path, i), unknown) for i, item in enumerate(value)]
        if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
            return int(value)
        return value

    def _normalize_object(self, value: Obj, path: Path, unknown: list[Path]) -> Obj:
        result = {}
        for key, item in value.items():
            shape = self._properties.get(key) or self._others or (_ANYTHING if self._is_open else None)
            if self._is_resource and key == "metadata":
                result[key] = decoder(OBJECT_META)({} if item is None else item, (path, key), unknown)
            elif self._is_resource and key in ("apiVersion", "kind"):
                result[key] = item
            elif shape is None:
                unknown.append((path, key))
            elif item is not None or shape._is_nullable:
                result[key] = shape.normalize(item, (path, key), unknown)
        for key, default in self._defaults.items():
            if key not in result:
                result[key] = self._properties[key].normalize(clone(default), (path, key), [])
        return result

    def errors(self, value: Any) -> list[FieldError]:
        report = Report()
        with suppress(Full):
            self._validate(value, None, report)
        return report.errors

    def _validate(self, value: Any, path: Path, report: Report) -> None:
        if self is _ANYTHING or (value is None and self._is_nullable):
            return
        if error := self._has_type(value, path):
            report.add(error)
            return
        for constraint in self._constraints:
            if error := constraint(value, path):
                report.add(error)
        if isinstance(value, dict):
            self._validate_object(value, path, report)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                self._items._validate(item, (path, index), report)

    def _validate_object(self, value: Obj, path: Path, report: Report) -> None:
        for key, item in value.items():
            if shape := self._properties.get(key) or self._others:
                shape._validate(item, (path, key), report)
        for key in self._schema.get("required", ()):
            if key not in value:
                report.required(spell((path, key)))


_ANYTHING = Shape({"nullable": True})


def _junctor(keyword: str, schemas: Any) -> Constraint:
    holds, rule = _JUNCTORS[keyword]
    shapes = [Shape(schema) for schema in ([schemas] if keyword == "not" else schemas)]
    return lambda value, path: (
        None if holds([not s.errors(value) for s in shapes]) else violation(value, path, rule)
    )
