"""Quantities (`500m`, `2Gi`) and counts that may be percentages."""

import re
from fractions import Fraction

_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:[eE]([+-]?\d{1,2})|([a-zA-Z]{0,2}))", re.ASCII
)


def parse_quantity(value: str | float) -> Fraction:
    found = _QUANTITY.fullmatch(str(value).strip())
    if found is None or (found[3] or "") not in _SUFFIXES:
        raise ValueError(f"{value!r} is not a quantity such as 2, 500m or 1Gi")
    return Fraction(found[1]) * (Fraction(10) ** int(found[2]) if found[2] else _SUFFIXES[found[3]])


def scaled_count(value: int | str, total: int, *, round_up: bool) -> int:
    """An IntOrString such as `2` or `25%`, out of `total`."""
    if isinstance(value, int):
        return value
    if not re.fullmatch(r"[0-9]{1,9}%", value):
        raise ValueError(f"{value!r} is neither an integer nor a percentage")
    share = int(value[:-1]) * total
    return -(-share // 100) if round_up else share // 100
