"""Reads and prints durations, percentages and rates. Each is given as a number, or as text with a unit."""

import math
import re

from covey.api.errors import CoveyError

_NUMBER = r"[0-9]*\.?[0-9]+"
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = f"({_NUMBER})({'|'.join(_SECONDS)})"
_BITS = {"bit": 1, "kbit": 1e3, "mbit": 1e6, "gbit": 1e9}
_LONGEST_SECONDS = 1e10


def seconds(value: float | str, name: str, *, signed: bool = False) -> float:
    """Reads plain seconds, or text such as `50ms` or `1m30s`. `name` is the argument that an error blames."""
    found = _number(value, name)
    if isinstance(value, str) and re.fullmatch(f"[+-]?(?:{_SPAN})+", value):
        found = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, value))
        found *= -1 if value.startswith("-") else 1
    if not abs(found) < _LONGEST_SECONDS:
        raise CoveyError(f"{name}: {value!r} is not a time such as 50ms, 10s or 1m30s")
    if found < 0 and not signed:
        raise CoveyError(f"{name}: {value!r} is negative")
    return round(found, 9)


def positive_seconds(value: float | str, name: str) -> float:
    if found := seconds(value, name):
        return found
    raise CoveyError(f"{name}: {value!r} is no time at all")


def fraction(value: float | str, name: str) -> float:
    """Reads `2%` or 0.02."""
    found = _number(value, name)
    if isinstance(value, str) and re.fullmatch(f"{_NUMBER}%", value):
        found = float(value[:-1]) / 100
    if not 0 <= found <= 1:
        raise CoveyError(f"{name}: {value!r} is not a percentage from 0% to 100%, or a fraction from 0 to 1")
    return found


def bits_per_second(value: float | str, name: str) -> float:
    """Reads plain bits a second, or text such as `10mbit`."""
    found = _number(value, name)
    if isinstance(value, str) and (match := re.fullmatch(f"({_NUMBER})({'|'.join(_BITS)})", value.lower())):
        found = float(match[1]) * _BITS[match[2]]
    if not 1 <= found < math.inf:
        raise CoveyError(f"{name}: {value!r} is not a rate such as 500kbit, 10mbit or 1gbit")
    return found


def format_seconds(value: float) -> str:
    """Text that `seconds` reads back."""
    if value and abs(value) < 1:
        return f"{_plain(value * 1000)}ms"
    unit = next((unit for unit in "dhm" if value and value % _SECONDS[unit] == 0), "s")
    return f"{_plain(value / _SECONDS[unit])}{unit}"


def format_fraction(value: float) -> str:
    return f"{_plain(value * 100)}%"


def format_rate(value: float) -> str:
    unit = next((unit for unit in reversed(_BITS) if value >= _BITS[unit]), "bit")
    return f"{_plain(value / _BITS[unit])}{unit}"


def _plain(number: float) -> str:
    return f"{number:.6f}".rstrip("0").rstrip(".")


def _number(value: float | str, name: str) -> float:
    """The value of a number, or of text with no unit. Other text gives NaN, which is in no range."""
    if isinstance(value, str):
        return float(value) if re.fullmatch(f"[+-]?{_NUMBER}(?:e[+-]?[0-9]+)?", value) else math.nan
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number or a str, not {type(value).__name__}")
    return float(value)
