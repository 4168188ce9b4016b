"""Helpers for the JSON values in a patch: comparing them, quoting them and limiting their depth."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from covey.api.errors import BadRequest


def canonical_json(value: Any) -> str:
    """JSON text that is equal for equal values. Unlike `==`, it tells `true` from `1`."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def abbreviated(value: Any) -> str:
    """The value as JSON, cut short for an error message."""
    text = canonical_json(value)
    return text if len(text) <= 200 else f"{text[:200]}..."


@contextmanager
def refuse_deep_nesting() -> Iterator[None]:
    try:
        yield
    except (RecursionError, orjson.JSONEncodeError) as error:
        raise BadRequest("the patch is nested too deeply, or holds a value that is not JSON") from error
