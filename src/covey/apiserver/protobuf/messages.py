"""Decodes a protobuf message into its JSON form, using the field numbers in fields.txt."""

import math
import struct
from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from covey.api.objects import Obj
from covey.apiserver.protobuf.well_known_types import WELL_KNOWN_TYPES
from covey.apiserver.protobuf.wire_format import DecodeError, WireValue, read_fields, read_varint

MAX_DEPTH = 100
MAX_FIELDS = 200_000


class Field(NamedTuple):
    name: str  # empty where JSON inlines the message
    omit_zero: bool
    container: str  # "[]", "{}" or empty
    type: str


@cache
def message_table() -> dict[str, str]:
    """The fields of each message, as fields.txt writes them."""
    lines = Path(__file__).with_name("fields.txt").read_text().splitlines()
    listed = dict(line.partition(" ")[::2] for line in lines if not line.startswith("#"))
    return listed | {message: fields for message, (fields, _) in WELL_KNOWN_TYPES.items()}


@cache
def fields_of(message: str) -> dict[int, Field]:
    fields = {}
    for entry in message_table()[message].split():
        number, name, type_name = entry.split(":")
        container = type_name[:2] if type_name[0] in "[{" else ""
        fields[int(number)] = Field(
            name.rstrip("?"), name.endswith("?"), container, type_name[len(container) :]
        )
    return fields


class Decoder:
    """Decodes one request body, and limits the number of fields in it."""

    def __init__(self) -> None:
        self._fields_left = MAX_FIELDS

    def fields(self, data: WireValue) -> Iterator[tuple[int, WireValue]]:
        for field in read_fields(_bytes(data)):
            self._count_field()
            yield field

    def message(self, message: str, data: WireValue, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise DecodeError(f"messages are nested more than {MAX_DEPTH} deep")
        known, decoded = fields_of(message), Obj()
        for number, raw in self.fields(data):
            if field := known.get(number):
                try:
                    self._store(decoded, field, raw, depth + 1)
                except DecodeError as error:
                    raise DecodeError(f"{field.name}: {error}" if field.name else error) from None
        if message in WELL_KNOWN_TYPES:
            _, to_json = WELL_KNOWN_TYPES[message]
            return to_json(decoded)
        return decoded

    def _store(self, decoded: Obj, field: Field, raw: WireValue, depth: int) -> None:
        if field.container == "{}":
            entry = dict(self.fields(raw))
            key = self._value("string", entry.get(1, _EMPTY), depth)
            decoded.setdefault(field.name, {})[key] = self._value(field.type, entry.get(2, _EMPTY), depth)
        elif field.container == "[]":
            items = self._unpacked(raw) if field.type == "int" else (raw,)
            decoded.setdefault(field.name, []).extend(self._value(field.type, item, depth) for item in items)
        elif not field.name:
            decoded.update(self._value(field.type, raw, depth))
        elif (value := self._value(field.type, raw, depth)) or not (field.omit_zero or value is None):
            decoded[field.name] = value

    def _value(self, type_name: str, raw: WireValue, depth: int) -> Any:
        match type_name:
            case "string":
                return str(_bytes(raw), errors="replace")
            case "bytes":
                return b64encode(_bytes(raw)).decode()
            case "int":
                return int.from_bytes(_number(raw).to_bytes(8), signed=True)
            case "bool":
                return bool(_number(raw))
            case "double":
                return _double(_bytes(raw))
        return self.message(type_name, raw, depth)

    def _unpacked(self, raw: WireValue) -> Iterator[int]:
        if isinstance(raw, int):
            yield raw
            return
        at = 0
        while at < len(raw):
            self._count_field()
            value, at = read_varint(raw, at)
            yield value

    def _count_field(self) -> None:
        self._fields_left -= 1
        if self._fields_left < 0:
            raise DecodeError(f"the body has more than {MAX_FIELDS} fields")


_EMPTY = memoryview(b"")


def _bytes(raw: WireValue) -> memoryview:
    if isinstance(raw, int):
        raise DecodeError("wrong wire type: expected bytes, got a number")
    return raw


def _number(raw: WireValue) -> int:
    if not isinstance(raw, int):
        raise DecodeError("wrong wire type: expected a number, got bytes")
    return raw


def _double(data: memoryview) -> float:
    value: float = struct.unpack("<d", data)[0] if len(data) == 8 else math.nan
    if not math.isfinite(value):
        raise DecodeError("not a finite number")
    return int(value) if value.is_integer() and abs(value) < 1 << 63 else value
