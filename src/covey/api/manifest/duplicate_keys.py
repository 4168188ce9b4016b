"""Finds the keys that a JSON text repeats, of which a parser keeps only the last."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

MAX_REPEATED = 100  # the most that are reported for one body
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


def repeated_keys(data: bytes, value: Any) -> Iterator[str]:
    """Yields the path of each duplicate key, such as `spec.ports[0].name`. `value` is `data`, parsed."""
    try:
        # Each key has a colon, so if parsing lost no colon there is no duplicate to look for.
        if data.count(b":") == orjson.dumps(value).count(b":") and not _ESCAPED_COLON.search(data):
            return
    except orjson.JSONEncodeError:  # nested too deeply, which decoding refuses
        return
    import json

    yield from _duplicates_in(json.loads(data, object_pairs_hook=tuple), "")


def _duplicates_in(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _duplicates_in(item, f"{path}[{index}]")
    elif isinstance(value, tuple):
        seen = set()
        for key, item in value:
            inner = (f"{path}.{key}" if path else key)[:256]
            if key in seen:
                yield inner
            seen.add(key)
            yield from _duplicates_in(item, inner)
