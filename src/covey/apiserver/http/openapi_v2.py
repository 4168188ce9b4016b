"""`/openapi/v2`: every served kind's schema, as Swagger JSON or as gnostic's protobuf. It lists no paths."""

from collections.abc import Iterable
from typing import Any

import orjson

from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.api.schema import definition_names, definitions, schema_for

PROTOBUF = "application/com.github.proto-openapi.spec.v2"
_KEPT = ("description", "format", "required")
_KIND = "x-kubernetes-group-version-kind"


def document(resources: Iterable[Resource]) -> Obj:
    schemas: dict[str, Obj] = {}

    def refer(name: str) -> str:
        if name not in schemas:
            schemas[name] = {}  # a schema may refer to itself
            schemas[name] = convert(definitions()[name], is_custom=False)
        return f"#/definitions/{name}"

    def convert(schema: Obj, *, is_custom: bool) -> Obj:
        result = {
            key: value for key, value in schema.items() if key in _KEPT or key.startswith("x-kubernetes-")
        }
        # Version 2 has no nulls, unions or open objects, and kubectl would refuse what they allow.
        if is_custom and (schema.get("nullable") or schema.get("x-kubernetes-preserve-unknown-fields")):
            return {key: value for key, value in result.items() if key != "required"}
        if "$ref" in schema:
            return result | {"$ref": refer(schema["$ref"].rpartition("/")[2])}
        if kind := schema.get("type", "string" if "oneOf" in schema and not is_custom else ""):
            result["type"] = kind if isinstance(kind, str) else kind[0]
        if "properties" in schema:
            result["properties"] = {
                name: convert(each, is_custom=is_custom) for name, each in schema["properties"].items()
            }
        nested = (key for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict))
        return result | {key: convert(schema[key], is_custom=is_custom) for key in nested}

    for resource in resources:
        if resource.custom is None:
            refer(definition_names()[resource.group, resource.version, resource.kind])
        else:
            name = ".".join((*reversed(resource.group.split(".")), resource.version, resource.kind))
            kind = {"group": resource.group, "version": resource.version, "kind": resource.kind}
            schemas[name] = convert(schema_for(resource), is_custom=True) | {_KIND: [kind]}
    info = {"title": "Kubernetes", "version": "v1.34.0"}
    return {"swagger": "2.0", "info": info, "paths": {}, "definitions": schemas}


def encoded(resources: Iterable[Resource], *, as_protobuf: bool) -> bytes:
    swagger = document(resources)
    if not as_protobuf:
        return orjson.dumps(swagger)
    info = _field(1, swagger["info"]["title"]) + _field(2, swagger["info"]["version"])
    return (
        _field(1, swagger["swagger"])
        + _field(2, info)
        + _field(8, b"")
        + _field(9, _named(swagger["definitions"]))
    )


def _named(schemas: Obj) -> bytes:
    return b"".join(_field(1, _field(1, name) + _field(2, _schema(each))) for name, each in schemas.items())


def _schema(schema: Obj) -> bytes:
    """The numbers are those of gnostic's `openapi.v2.Schema`."""
    parts: list[bytes] = []
    for key, value in schema.items():
        match key:
            case "$ref" | "format" | "description":
                parts.append(_field({"$ref": 1, "format": 2, "description": 4}[key], value))
            case "required":
                parts += (_field(19, name) for name in value)
            case "type":
                parts.append(_field(22, _field(1, value)))
            case "additionalProperties" | "items":
                parts.append(_field(23 if key == "items" else 21, _field(1, _schema(value))))
            case "properties":
                parts.append(_field(25, _named(value)))
            case _:  # an extension, whose value is YAML
                parts.append(_field(31, _field(1, key) + _field(2, _field(2, orjson.dumps(value)))))
    return b"".join(parts)


def _field(number: int, value: Any) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + bytes(data)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
