"""Quantities (`500m`, `2Gi`) and counts that may be percentages."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:[eE]([+-]?\d{1,2})|([a-zA-Z]{0,2}))", re.ASCII
)


def _split(text: str) -> re.Match[str]:
    found = _QUANTITY.fullmatch(text.strip()) if len(text) <= 100 else None
    if found is None or (found[3] or "") not in _SUFFIXES:
        raise ValueError(f"{text[:100]!r} is not a quantity such as 2, 500m or 1Gi")
    return found


@lru_cache(maxsize=256)
def parse_quantity(value: str | float) -> Fraction:
    number, exponent, suffix = _split(str(value)).groups()
    return Fraction(number) * (Fraction(10) ** int(exponent) if exponent else _SUFFIXES[suffix])


@lru_cache(maxsize=256)
def canonical_quantity(value: str | float) -> str:
    """Formats a quantity as Kubernetes does: a whole number with the largest suffix of the same family."""
    _, exponent, suffix = _split(str(value)).groups()
    amount = parse_quantity(value)
    sign, nanos = "-" if amount < 0 else "", math.ceil(abs(amount) * 10**9)
    if nanos == 0:
        return "0"
    if suffix and suffix.endswith("i") and amount.denominator == 1 and abs(amount) >= 1024:
        whole = min(abs(amount.numerator), 2**63 - 1)
        power = max(p for p in range(7) if whole % 1024**p == 0)
        return f"{sign}{whole // 1024**power}{('', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei')[power]}"
    power = max(p for p in range(40 if exponent else 10) if nanos % 1000**p == 0)
    unit = f"e{3 * power - 9}" if exponent and power != 3 else ("n", "u", "m", "", *"kMGTPE")[power]
    return f"{sign}{nanos // 1000**power}{unit}"


def scaled_count(value: int | str, total: int, *, round_up: bool) -> int:
    """Resolves `2` or `25%` against `total`, as upstream's GetScaledValueFromIntOrPercent does."""
    if isinstance(value, int):
        return value
    if not re.fullmatch(r"[0-9]{1,9}%", value):
        raise ValueError(f"{value!r} is neither an integer nor a percentage")
    share = int(value[:-1]) * total
    return -(-share // 100) if round_up else share // 100


def parse_count(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None
