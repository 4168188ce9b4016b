"""Gives an object the shape that its schema and Kubernetes' defaults say."""

from typing import Any

import orjson

from covey.api.crds import served_version
from covey.api.decoding.field_path import Mismatch, Path, refuse_deep, spell
from covey.api.decoding.scalars import mismatch
from covey.api.decoding.structs import decoder
from covey.api.errors import BadRequest, FieldError, invalid
from covey.api.kinds.loader import validation_of
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.schema import definition_names
from covey.api.validation.report import MAX_REPORTED
from covey.api.validation.structural_schema import Shape
from covey.api.verbs import FieldValidation, Warn

#: By resource: the schema last seen, and its compiled form.
_shapes: dict[Resource, tuple[Obj, Shape]] = {}


def conform(resource: Resource, obj: Obj, validation: FieldValidation, warn: Warn) -> Obj:
    """Returns a decoded and defaulted copy of `obj`. Raises BadRequest or Invalid."""
    unknown: list[Path] = []
    errors: list[FieldError] = []
    try:
        result = _decode(resource, _with_type(resource, obj), unknown, errors)
    except Mismatch as error:
        raise _unreadable(resource, str(error)) from None
    if unknown and validation is not FieldValidation.IGNORE:
        found = [
            f"unknown field {orjson.dumps(spell(path)[:256]).decode()}" for path in unknown[:MAX_REPORTED]
        ]
        if validation is FieldValidation.STRICT:
            raise _unreadable(resource, f"strict decoding error: {', '.join(found)}")
        for message in found:
            warn(message)
    if errors:
        raise invalid(resource.group, resource.kind, result["metadata"].get("name", ""), errors)
    return result


def _unreadable(resource: Resource, cause: str) -> BadRequest:
    kind = resource.kind
    return BadRequest(f'{kind} in version "{resource.version}" cannot be handled as a {kind}: {cause}')


def _with_type(resource: Resource, obj: Any) -> Obj:
    """A body may leave out its apiVersion and kind, but not give others."""
    if not isinstance(obj, dict):
        raise mismatch(obj, None, "object")
    expected = {"apiVersion": resource.api_version, "kind": resource.kind}
    for field, value in expected.items():
        if obj.get(field) not in (value, "", None):
            raise Mismatch((None, field), f'does not match the expected "{value}"')
    return {**expected, "metadata": {}, **obj, **expected}


def _decode(resource: Resource, obj: Obj, unknown: list[Path], errors: list[FieldError]) -> Obj:
    version = served_version(resource)
    if version is None:
        name = definition_names()[resource.group, resource.version, resource.kind]
        return decoder(name)(obj, None, unknown)  # type: ignore[no-any-return]
    refuse_deep({**obj, "metadata": None}, None)
    shape = _shape(resource, version["schema"]["openAPIV3Schema"])
    result: Obj = shape.normalize(obj, None, unknown)
    errors += shape.errors(result)
    normalize = validation_of(resource).normalize
    return normalize(result, unknown) if normalize and not errors else result


def _shape(resource: Resource, schema: Obj) -> Shape:
    known = _shapes.get(resource)
    if known is None or known[0] is not schema:
        known = _shapes[resource] = (schema, Shape(schema, is_resource=True))
    return known[1]
