"""Decode a message into its JSON form, by the table in fields.txt."""

import math
import struct
from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from covey.api.objects import Obj
from covey.apiserver.protobuf.well_known_types import SPECIAL
from covey.apiserver.protobuf.wire_format import Malformed, Raw, read_fields, read_varint

MAX_DEPTH = 100
MAX_FIELDS = 200_000


class Field(NamedTuple):
    name: str  # empty where JSON inlines the message
    omit_zero: bool
    container: str  # "[]", "{}" or empty
    type: str


@cache
def table() -> dict[str, str]:
    lines = Path(__file__).with_name("fields.txt").read_text().splitlines()
    listed = dict(line.partition(" ")[::2] for line in lines if not line.startswith("#"))
    return listed | {message: fields for message, (fields, _) in SPECIAL.items()}


@cache
def fields_of(message: str) -> dict[int, Field]:
    fields = {}
    for entry in table()[message].split():
        number, name, spelled = entry.split(":")
        container = spelled[:2] if spelled[0] in "[{" else ""
        fields[int(number)] = Field(
            name.rstrip("?"), name.endswith("?"), container, spelled[len(container) :]
        )
    return fields


class Decoder:
    """Decodes one request, within a budget of fields."""

    def __init__(self) -> None:
        self._budget = MAX_FIELDS

    def fields(self, data: Raw) -> Iterator[tuple[int, Raw]]:
        for field in read_fields(_bytes(data)):
            self._spend()
            yield field

    def message(self, message: str, data: Raw, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise Malformed(f"messages are nested more than {MAX_DEPTH} deep")
        known, decoded = fields_of(message), Obj()
        for number, raw in self.fields(data):
            if field := known.get(number):
                try:
                    self._store(decoded, field, raw, depth + 1)
                except Malformed as error:
                    raise Malformed(f"{field.name}: {error}" if field.name else error) from None
        return SPECIAL[message][1](decoded) if message in SPECIAL else decoded

    def _store(self, decoded: Obj, field: Field, raw: Raw, depth: int) -> None:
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

    def _value(self, spelled: str, raw: Raw, depth: int) -> Any:
        match spelled:
            case "string":
                return str(_bytes(raw), errors="replace")
            case "bytes":
                return b64encode(_bytes(raw)).decode()
            case "int":
                return (_number(raw) ^ 1 << 63) - (1 << 63)
            case "bool":
                return bool(_number(raw))
            case "double":
                return _double(_bytes(raw))
        return self.message(spelled, raw, depth)

    def _unpacked(self, raw: Raw) -> Iterator[int]:
        if isinstance(raw, int):
            yield raw
            return
        at = 0
        while at < len(raw):
            self._spend()
            value, at = read_varint(raw, at)
            yield value

    def _spend(self) -> None:
        self._budget -= 1
        if self._budget < 0:
            raise Malformed(f"the body has more than {MAX_FIELDS} fields")


_EMPTY = memoryview(b"")


def _bytes(raw: Raw) -> memoryview:
    if isinstance(raw, int):
        raise Malformed("wrong wire type: expected bytes, got a number")
    return raw


def _number(raw: Raw) -> int:
    if not isinstance(raw, int):
        raise Malformed("wrong wire type: expected a number, got bytes")
    return raw


def _double(data: memoryview) -> float:
    value: float = struct.unpack("<d", data)[0] if len(data) == 8 else math.nan
    if not math.isfinite(value):
        raise Malformed("not a finite number")
    return int(value) if value.is_integer() and abs(value) < 1 << 63 else value
