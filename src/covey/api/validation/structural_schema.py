"""Prunes, defaults and validates a custom resource by its structural schema."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from covey.api.decoding.field_path import Path, format_path
from covey.api.decoding.structs import decoder
from covey.api.errors import FieldError
from covey.api.objects import Obj, clone, is_same
from covey.api.schema import OBJECT_META
from covey.api.validation.report import Report, ReportFull
from covey.api.validation.schema_constraints import Constraint, type_constraint, value_constraints, violation

#: Stands for the old value where there was none.
ABSENT = object()
_JUNCTORS: dict[str, tuple[Callable[[list[bool]], bool], str]] = {
    "allOf": (all, "must validate all the schemas (allOf)"),
    "anyOf": (any, "must validate at least one schema (anyOf)"),
    "oneOf": (lambda passed: sum(passed) == 1, "must validate one and only one schema (oneOf)"),
    "not": (lambda passed: not any(passed), "must not validate the schema (not)"),
}


class StructuralSchema:
    """One node of a structural schema. Its children and constraints are compiled on first use."""

    def __init__(self, schema: Obj, *, is_resource: bool = False, with_defaults: bool = True) -> None:
        self._schema = schema
        self._with_defaults = with_defaults
        self._is_resource = is_resource or schema.get("x-kubernetes-embedded-resource", False)
        self._preserves_unknown_fields = schema.get("x-kubernetes-preserve-unknown-fields", False)
        self._is_nullable = schema.get("nullable", False)

    def _child(self, schema: Obj) -> "StructuralSchema":
        return StructuralSchema(schema, with_defaults=self._with_defaults)

    @cached_property
    def _properties(self) -> dict[str, "StructuralSchema"]:
        return {name: self._child(schema) for name, schema in self._schema.get("properties", {}).items()}

    @cached_property
    def _additional_properties(self) -> "StructuralSchema | None":
        schema = self._schema.get("additionalProperties", False)
        return _ANY_VALUE if schema is True else None if schema is False else self._child(schema)

    @cached_property
    def _items(self) -> "StructuralSchema":
        return self._child(self._schema["items"]) if "items" in self._schema else _ANY_VALUE

    @cached_property
    def _defaults(self) -> Obj:
        properties = self._schema.get("properties", {}) if self._with_defaults else {}
        return {name: each["default"] for name, each in properties.items() if "default" in each}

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
        """Returns `value` with defaults set, and with unknown fields and disallowed nulls pruned."""
        if self is _ANY_VALUE:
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
            compiled = (
                self._properties.get(key)
                or self._additional_properties
                or (_ANY_VALUE if self._preserves_unknown_fields else None)
            )
            if self._is_resource and key == "metadata":
                result[key] = decoder(OBJECT_META)({} if item is None else item, (path, key), unknown)
            elif self._is_resource and key in ("apiVersion", "kind"):
                result[key] = item
            elif compiled is None:
                unknown.append((path, key))
            elif item is not None or compiled._is_nullable:
                result[key] = compiled.normalize(item, (path, key), unknown)
        for key, default in self._defaults.items():
            if key not in result:
                result[key] = self._properties[key].normalize(clone(default), (path, key), [])
        return result

    def errors(self, value: Any, old: Any = ABSENT) -> list[FieldError]:
        """What is the same in `old` may stay invalid, which Kubernetes calls ratcheting."""
        report = Report()
        with suppress(ReportFull):
            self._validate(value, old, None, report)
        return report.errors

    def _validate(self, value: Any, old: Any, path: Path, report: Report) -> None:
        if self is _ANY_VALUE or (value is None and self._is_nullable) or is_same(value, old):
            return
        if error := self._has_type(value, path):
            report.add(error)
            return
        for constraint in self._constraints:
            if error := constraint(value, path):
                report.add(error)
        if isinstance(value, dict):
            self._validate_object(value, old if isinstance(old, dict) else {}, path, report)
        elif isinstance(value, list):
            for index, before in enumerate(old_items(self._schema, value, old)):
                self._items._validate(value[index], before, (path, index), report)

    def _validate_object(self, value: Obj, old: Obj, path: Path, report: Report) -> None:
        for key, item in value.items():
            if compiled := self._properties.get(key) or self._additional_properties:
                compiled._validate(item, old.get(key, ABSENT), (path, key), report)
        for key in self._schema.get("required", ()):
            if key not in value:
                report.required(format_path((path, key)))


_ANY_VALUE = StructuralSchema({"nullable": True})


def old_items(schema: Obj, items: list[Any], old: Any) -> list[Any]:
    """The old item for each new one. Only the items of a list of type map can be matched."""
    keys = schema.get("x-kubernetes-list-map-keys")
    if not keys or not isinstance(old, list):
        return [ABSENT] * len(items)

    def identity(item: Any) -> str:
        return repr([item.get(key) for key in keys] if isinstance(item, dict) else item)

    by_identity = {identity(item): item for item in old}
    return [by_identity.get(identity(item), ABSENT) for item in items]


def _junctor(keyword: str, schemas: Any) -> Constraint:
    holds, rule = _JUNCTORS[keyword]
    alternatives = [StructuralSchema(schema) for schema in ([schemas] if keyword == "not" else schemas)]
    return lambda value, path: (
        None if holds([not s.errors(value) for s in alternatives]) else violation(value, path, rule)
    )
