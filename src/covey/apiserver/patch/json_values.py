"""Comparing and naming JSON values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from covey.api.errors import BadRequest


def canonical(value: Any) -> str:
    """Equal for equal values. Unlike `==`, it tells `true` from `1`."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def shown(value: Any) -> str:
    text = canonical(value)
    return text if len(text) <= 200 else f"{text[:200]}..."


@contextmanager
def bounded_depth() -> Iterator[None]:
    try:
        yield
    except (RecursionError, orjson.JSONEncodeError) as error:
        raise BadRequest("the patch is nested too deeply, or holds a value that is not JSON") from error
