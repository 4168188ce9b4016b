"""Resolves YAML scalars as kubectl does: by a mix of YAML 1.1 and 1.2, and then a conversion to JSON."""

import binascii
import math
import re
import struct
from decimal import Decimal

Scalar = str | int | float | bool | None

_STANDARD = "tag:yaml.org,2002:"
_WORDS: dict[str, Scalar] = {
    spelling: value
    for words, value in (
        ("y yes true on", True),
        ("n no false off", False),
        ("~ null", None),
        (".inf +.inf", math.inf),
        ("-.inf", -math.inf),
    )
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_WORDS.update({"": None, ".nan": math.nan, ".NaN": math.nan, ".NAN": math.nan})
_INTEGER = re.compile(r"([-+]?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAGGED_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}


def resolve(text: str, tag: str | None, *, plain: bool) -> Scalar:
    """Returns a scalar's value. Raises ValueError if the text does not fit its tag."""
    if tag is None:
        return _plain(text) if plain else text
    name = tag.removeprefix(_STANDARD) if tag.startswith(_STANDARD) else ""
    if name == "binary":
        try:
            return binascii.a2b_base64(re.sub("[\r\n]", "", text), strict_mode=True).decode(errors="replace")
        except ValueError:
            raise ValueError("!!binary value contains invalid base64 data") from None
    if name not in _TAGGED_TYPES:
        return text
    value = _plain(text)
    if type(value) not in _TAGGED_TYPES[name]:
        raise ValueError(f"cannot decode {text[:40]!r} as a !!{name}")
    return value


def _plain(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if found := _INTEGER.fullmatch(digits):
        sign, body = found.groups()
        whole = int(sign + body, 8 if body[0] == "0" and body.isdigit() else 0)
        if -(2**63) <= whole < (2**63 if sign else 2**64):
            return whole
    if _FLOAT.fullmatch(digits) and not text.startswith("._") and math.isfinite(real := float(digits)):
        return real
    return text


def as_value(scalar: Scalar) -> Scalar:
    """Converts a scalar to JSON as kubectl does, which reads a number as an int64 wherever it can."""
    if isinstance(scalar, float):
        if not math.isfinite(scalar):
            raise ValueError(f"JSON cannot hold the number {scalar}; quote it if it is text")
        whole = int(Decimal(repr(scalar)))
        return whole if scalar.is_integer() and -(2**63) <= whole < 2**63 else scalar
    return float(scalar) if isinstance(scalar, int) and not -(2**63) <= scalar < 2**63 else scalar


def as_key(scalar: Scalar) -> str:
    if scalar is None:
        raise ValueError("a key cannot be null; quote it if it is text")
    if isinstance(scalar, float):
        return _single_precision(scalar)
    return str(scalar).lower() if isinstance(scalar, bool) else str(scalar)


def _single_precision(number: float) -> str:
    """The shortest text that names the same 32-bit float, as Go's `%g` spells it."""
    if not abs(number) < 3.4e38:
        return ".nan" if math.isnan(number) else ".inf" if number > 0 else "-.inf"
    packed = struct.pack("f", number)
    spellings = (f"{struct.unpack('f', packed)[0]:.{digits}e}" for digits in range(9))
    shortest = next(text for text in spellings if struct.pack("f", float(text)) == packed)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest
