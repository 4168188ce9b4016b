"""Validates fields that hold a count or a percentage, such as `maxUnavailable`."""

import re

from covey.api.objects import Obj
from covey.api.validation.report import Report

_ZERO = re.compile(r"0+%?")


def validate_count_or_percent(
    parent: Obj, field: str, path: str, report: Report, *, cap: bool = True
) -> None:
    value = parent.get(field, 0)
    if isinstance(value, int):
        report.check_minimum(parent, field, path)
    elif not re.fullmatch(r"[0-9]{1,9}%", value):
        report.invalid(
            f"{path}.{field}", value, "a valid percent string must be a numeric string followed by '%'"
        )
    elif cap and int(value[:-1]) > 100:
        report.invalid(f"{path}.{field}", value, "must not be greater than 100%")


def is_zero(value: int | str) -> bool:
    return bool(_ZERO.fullmatch(str(value)))
