"""Finds the keys that a JSON text repeats, of which a parser keeps only the last."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

MAX_REPEATED = 100  # that one body is told of
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def repeated_keys(data: bytes, value: Any) -> Iterator[str]:
    """Their paths, such as `spec.ports[0].name`. `value` is what `data` parses to."""
    try:
        # Every key brings a colon, so a body that lost none needs no second, slower parse.
        if data.count(b":") == orjson.dumps(value).count(b":") and not _ESCAPED_COLON.search(data):
            return
    except orjson.JSONEncodeError:  # nested too deeply, which admission refuses
        return
    import json

    yield from _within(json.loads(data, object_pairs_hook=tuple), "")


def _within(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _within(item, f"{path}[{index}]")
    elif isinstance(value, tuple):
        seen = set()
        for key, item in value:
            inner = (f"{path}.{key}" if path else key)[:256]
            if key in seen:
                yield inner
            seen.add(key)
            yield from _within(item, inner)
