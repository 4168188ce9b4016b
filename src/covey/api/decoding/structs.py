"""Reads a built-in kind as Kubernetes' Go decoder does, with defaults.

Each type's schema is compiled into a closure when a value of that type is first met.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from covey.api.decoding import scalars
from covey.api.decoding.field_path import DecodeError, Path, check_depth
from covey.api.decoding.scalars import Decoder, type_error
from covey.api.decoding.zero_values import ALWAYS_PRESENT, NEVER_FILLED, ZERO_DROPPED, ZERO_KEPT
from covey.api.kinds.loader import defaults_of
from covey.api.objects import Obj
from covey.api.schema import definitions

#: Defaults can make an empty item a hundred times its size in the request.
MAX_ITEMS = 20_000
_JSON_SCHEMA = "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps"


class _Type(NamedTuple):
    decode: Decoder
    zero: Any  # what an unset value decodes from; None where it stays unset


def _json_schema(value: Any, path: Path, unknown: list[Path]) -> Any:
    return decoder(_JSON_SCHEMA)(value, path, unknown)


def _json_schema_or_bool(value: Any, path: Path, unknown: list[Path]) -> Any:
    return value if isinstance(value, bool) else _json_schema(value, path, unknown)


_NAMED = {
    "Quantity": _Type(scalars.quantity, "0"),
    "IntOrString": _Type(scalars.int_or_string, 0),
    "Time": _Type(scalars.time, None),
    "MicroTime": _Type(scalars.micro_time, None),
    "FieldsV1": _Type(scalars.field_set, None),
    "RawExtension": _Type(scalars.raw_json, None),
    "JSON": _Type(scalars.raw_json, None),
    "JSONSchemaPropsOrArray": _Type(_json_schema, None),
    "JSONSchemaPropsOrBool": _Type(_json_schema_or_bool, None),
    "JSONSchemaPropsOrStringArray": _Type(scalars.raw_json, None),
}
_PRIMITIVE = {  # by format, else by type
    "string": _Type(scalars.string, ""),
    "byte": _Type(scalars.base64, ""),
    "boolean": _Type(scalars.boolean, False),
    "int32": _Type(scalars.int32, 0),
    "int64": _Type(scalars.int64, 0),
    "double": _Type(scalars.number, 0),
}


def _type_name(schema: Obj) -> str:
    declared = schema.get("type", "")
    return declared[0] if isinstance(declared, list) else declared  # type: ignore[no-any-return]


def _type_of(schema: Obj) -> _Type:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _NAMED.get(name.rpartition(".")[2]) or _Type(_lazy_decoder(name), {})
    if "items" in schema:
        return _Type(_list_of(_type_of(schema["items"])), [])
    if "additionalProperties" in schema:
        return _Type(_map_of(_type_of(schema["additionalProperties"])), {})
    return _PRIMITIVE[schema.get("format") or _type_name(schema)]


def _lazy_decoder(name: str) -> Decoder:
    return lambda value, path, unknown: decoder(name)(value, path, unknown)


def _list_of(item_type: _Type) -> Decoder:
    decode_item, zero = item_type

    def decode(value: Any, path: Path, unknown: list[Path]) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise type_error(value, path, "array")
        if len(value) > MAX_ITEMS:
            raise DecodeError(path, f"must have at most {MAX_ITEMS} items")
        return [decode_item(zero if v is None else v, (path, i), unknown) for i, v in enumerate(value)]

    return decode


def _map_of(item_type: _Type) -> Decoder:
    decode_item, zero = item_type
    plain = str if decode_item is scalars.string else None

    def decode(value: Any, path: Path, unknown: list[Path]) -> Obj:
        if not isinstance(value, dict):
            raise type_error(value, path, "object")
        return {
            key: v if type(v) is plain else decode_item(zero if v is None else v, (path, key), unknown)
            for key, v in value.items()
        }

    return decode


def _keeps_zero(owner: str, field: str, schema: Obj) -> bool:
    if (owner, field) in ZERO_KEPT or "$ref" in schema:
        return True
    is_pointer = (owner, field) not in ZERO_DROPPED and field != "readOnly"
    return is_pointer and _type_name(schema) in ("integer", "number", "boolean")


def _always_present(owner: str, definition: Obj) -> list[str]:
    named = set(definition.get("required", ()))
    if "x-kubernetes-group-version-kind" in definition:
        named |= {"metadata", "spec", "status"}
    return [
        field
        for field in definition.get("properties", ())
        if (field in named or (owner, field) in ALWAYS_PRESENT) and (owner, field) not in NEVER_FILLED
    ]


@cache
def decoder(name: str) -> Decoder:
    """Returns the decoder of the struct that has this name in the schemas."""
    definition, owner = definitions()[name], name.rpartition(".")[2]
    properties = definition.get("properties", {})
    types = {field: _type_of(schema) for field, schema in properties.items()}
    always = {f: types[f] for f in _always_present(owner, definition) if types[f].zero is not None}
    fields = {
        field: (types[field].decode, _keeps_zero(owner, field, schema))
        for field, schema in properties.items()
    }
    decode = _struct(fields, always, defaults_of(name))
    return _with_depth_limit(decode) if owner == "CustomResourceValidation" else decode


def _struct(
    fields: dict[str, tuple[Decoder, bool]],
    always: dict[str, _Type],
    set_defaults: Callable[[Obj], None] | None,
) -> Decoder:
    string = scalars.string

    def decode(value: Any, path: Path, unknown: list[Path]) -> Obj:
        if not isinstance(value, dict):
            raise type_error(value, path, "object")
        result = {}
        for key, item in value.items():
            field = fields.get(key)
            if field is None:
                unknown.append((path, key))
            elif item is not None:
                decode_item, keeps_zero = field
                if decode_item is not string or type(item) is not str:
                    item = decode_item(item, (path, key), unknown)
                if item or keeps_zero:
                    result[key] = item
        for key in always:
            if key not in result:
                result[key] = always[key].decode(always[key].zero, (path, key), unknown)
        if set_defaults:
            set_defaults(result)
        return result

    return decode


def _with_depth_limit(decode: Decoder) -> Decoder:
    """Adds a depth limit to the decoder of the only recursive type, a CustomResourceDefinition's schema."""

    def checked(value: Any, path: Path, unknown: list[Path]) -> Any:
        check_depth(value, path)
        return decode(value, path, unknown)

    return checked
