"""Reads the tags, varints and length-delimited fields of protobuf's wire format."""

from collections.abc import Iterator

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}

#: A varint, or the bytes of any other field. Views keep nested messages from being copied at each level.
WireValue = int | memoryview


class DecodeError(Exception):
    pass


def read_fields(data: memoryview) -> Iterator[tuple[int, WireValue]]:
    """Each field's number and value."""
    at = 0
    while at < len(data):
        tag, at = read_varint(data, at)
        number, wire_type = tag >> 3, tag & 7
        if number == 0 or wire_type not in (VARINT, BYTES, *_FIXED_SIZES):
            raise DecodeError(f"illegal tag {number} (wire type {wire_type})")
        if wire_type == VARINT:
            value, at = read_varint(data, at)
            yield number, value
            continue
        size, at = read_varint(data, at) if wire_type == BYTES else (_FIXED_SIZES[wire_type], at)
        if size > len(data) - at:
            raise DecodeError("unexpected end of data")
        yield number, data[at : at + size]
        at += size


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value & ((1 << 64) - 1), at + count + 1
    raise DecodeError("a number is cut short or too long")
