"""Messages whose JSON form is not an object of their fields, such as Time, Quantity and IntOrString."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from covey.api.objects import Obj
from covey.apiserver.protobuf.wire_format import DecodeError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PROPS = "apiextensions/v1.JSONSchemaProps"


def _timestamp(fields: Obj, precision: str) -> str | None:
    if not fields:
        return None
    try:
        since = timedelta(seconds=fields.get("seconds", 0), microseconds=fields.get("nanos", 0) // 1000)
        return (_EPOCH + since).isoformat(timespec=precision).replace("+00:00", "Z")
    except OverflowError:
        raise DecodeError("a time is out of range") from None


def _embedded_json(fields: Obj) -> Any:
    try:
        return orjson.loads(fields.get("raw", "null"))
    except orjson.JSONDecodeError:
        raise DecodeError("embedded JSON is not valid") from None


def _int_or_string(fields: Obj) -> Any:
    return fields.get("text", "") if fields.get("is_text") else fields.get("number", 0)


#: message -> (its fields, written as in fields.txt; its JSON form, where None means absent)
WELL_KNOWN_TYPES: dict[str, tuple[str, Callable[[Obj], Any]]] = {
    "meta/v1.Time": ("1:seconds:int", lambda fields: _timestamp(fields, "seconds")),
    "meta/v1.MicroTime": ("1:seconds:int 2:nanos:int", lambda fields: _timestamp(fields, "microseconds")),
    "meta/v1.FieldsV1": ("1:raw?:string", _embedded_json),
    "runtime.RawExtension": ("1:raw?:string", _embedded_json),
    "apiextensions/v1.JSON": ("1:raw?:string", _embedded_json),
    "api/resource.Quantity": ("1:text:string", lambda fields: fields.get("text", "0")),
    "util/intstr.IntOrString": ("1:is_text:bool 2:number:int 3:text:string", _int_or_string),
    "envelope": ("1:apiVersion:string 2:kind:string", dict),
    "strings": ("1:items:[]string", lambda fields: fields.get("items", [])),
    f"{_PROPS}OrBool": (
        f"1:allows:bool 2:schema:{_PROPS}",
        lambda fields: fields.get("schema", fields.get("allows", False)),
    ),
    f"{_PROPS}OrArray": (
        f"1:schema:{_PROPS} 2:schemas:[]{_PROPS}",
        lambda fields: fields.get("schemas", fields.get("schema")),
    ),
    f"{_PROPS}OrStringArray": (
        f"1:schema:{_PROPS} 2:names:[]string",
        lambda fields: fields.get("names", fields.get("schema")),
    ),
}
