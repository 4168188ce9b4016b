"""Decodes an object by its schema, prunes its unknown fields and sets its defaults.

This is the first step of a write. Admission, the strategy and validation follow, and may trust its types.
"""

from contextlib import suppress
from typing import Any

import orjson

from covey.api.crds import served_version
from covey.api.decoding.field_path import DecodeError, Path, check_depth, format_path
from covey.api.decoding.scalars import type_error
from covey.api.decoding.structs import decoder
from covey.api.errors import BadRequest, FieldError, invalid
from covey.api.kinds.loader import validation_of
from covey.api.objects import Obj, dig
from covey.api.resources import Resource
from covey.api.schema import definition_names
from covey.api.validation.report import MAX_REPORTED
from covey.api.validation.structural_schema import StructuralSchema
from covey.api.verbs import FieldValidation, Warn

#: By resource: the schema last seen, and its compiled form.
_compiled_schemas: dict[tuple[Resource, bool], tuple[Obj, StructuralSchema]] = {}


def decode_and_default(resource: Resource, obj: Obj, validation: FieldValidation, warn: Warn) -> Obj:
    """Returns a decoded and defaulted copy of `obj`. Raises BadRequest or Invalid."""
    unknown: list[Path] = []
    errors: list[FieldError] = []
    try:
        result = _decode(resource, _with_type(resource, obj), unknown, errors)
    except DecodeError as error:
        raise _bad_request(resource, str(error)) from None
    if unknown and validation is not FieldValidation.IGNORE:
        found = [
            f"unknown field {orjson.dumps(format_path(path)[:256]).decode()}"
            for path in unknown[:MAX_REPORTED]
        ]
        if validation is FieldValidation.STRICT:
            raise _bad_request(resource, f"strict decoding error: {', '.join(found)}")
        for message in found:
            warn(message)
    if errors:
        raise invalid(resource.group, resource.kind, result["metadata"].get("name", ""), errors)
    return result


def _bad_request(resource: Resource, cause: str) -> BadRequest:
    kind = resource.kind
    return BadRequest(f'{kind} in version "{resource.version}" cannot be handled as a {kind}: {cause}')


def _with_type(resource: Resource, obj: Any) -> Obj:
    """Fills in apiVersion and kind. A body may omit them, but may not name another type."""
    if not isinstance(obj, dict):
        raise type_error(obj, None, "object")
    expected = {"apiVersion": resource.api_version, "kind": resource.kind}
    for field, value in expected.items():
        if obj.get(field) not in (value, "", None):
            raise DecodeError((None, field), f'does not match the expected "{value}"')
    return {**expected, "metadata": {}, **obj, **expected}


def _decode(resource: Resource, obj: Obj, unknown: list[Path], errors: list[FieldError]) -> Obj:
    version = served_version(resource)
    if version is None:
        name = definition_names()[resource.group, resource.version, resource.kind]
        return decoder(name)(obj, None, unknown)  # type: ignore[no-any-return]
    check_depth({**obj, "metadata": None}, None)
    compiled = compiled_schema(resource)
    result: Obj = compiled.normalize(obj, None, unknown)
    if resource.definition is not None:  # a webhook may yet fix it, so it is validated later
        return result
    rules = validation_of(resource)
    result = rules.default(result)
    errors += compiled.errors(result)
    return rules.normalize(result, unknown) if rules.normalize and not errors else result


def pruned(resource: Resource, obj: Obj, *, with_defaults: bool = False) -> Obj:
    """Returns a stored or converted custom object without the fields that its schema lacks."""
    with suppress(DecodeError):
        if resource.custom is not None:
            return compiled_schema(resource, with_defaults).normalize(obj, None, [])  # type: ignore[no-any-return]
    return obj


def compiled_schema(resource: Resource, with_defaults: bool = True) -> StructuralSchema:
    schema = dig(served_version(resource), "schema", "openAPIV3Schema")
    known = _compiled_schemas.get((resource, with_defaults))
    if known is None or known[0] is not schema:
        known = schema, StructuralSchema(schema, is_resource=True, with_defaults=with_defaults)
        _compiled_schemas[resource, with_defaults] = known
    return known[1]
