"""The JSONPath of printer columns: fields, indexes, slices, wildcards and one-comparison filters."""

import operator
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import orjson

_Step = Callable[[Any], Iterable[Any]]
_MAX_LENGTH = 1024
_INTEGER = r"-?[0-9]{1,9}"
_STEP = re.compile(
    r"(?P<all>\.\*|\[\*\])"
    r"|\.(?P<name>(?:\\.|[^.\[\\])+)"
    r"|\['(?P<quoted>[^']*)'\]"
    rf"|\[(?P<index>{_INTEGER})\]"
    rf"|\[(?P<start>{_INTEGER})?(?P<slice>:)(?P<stop>{_INTEGER})?\]"
    r"|\[\?\( *@(?P<subject>[^ !=<>()]*) *(?:(?P<sign>[!=]=|[<>]=?)(?P<literal>[^()]+))?\)\]"
)
_COMPARE: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def find(path: str, root: Any) -> list[Any]:
    """The values that `path` selects. A path outside this subset selects nothing."""
    steps = _parse(path) if len(path) <= _MAX_LENGTH else None
    if steps is None:
        return []
    values = [root]
    for step in steps:
        values = [found for value in values for found in step(value)]
    return values


@lru_cache(maxsize=256)
def _parse(path: str) -> tuple[_Step, ...] | None:
    steps, at = [], 0
    while at < len(path):
        if (found := _STEP.match(path, at)) is None:
            return None
        steps.append(_step(found))
        at = found.end()
    return tuple(steps)


def _step(found: re.Match[str]) -> _Step:
    if found["all"]:
        return lambda value: value.values() if isinstance(value, dict) else _items(value)
    if found["index"]:
        index = int(found["index"])
        return lambda value: _items(value)[index : index + 1 or None]
    if found["slice"]:
        span = slice(*(int(bound) if bound else None for bound in found.group("start", "stop")))
        return lambda value: _items(value)[span]
    if found["subject"] is not None:
        passes = partial(_passes, found["subject"], found["sign"], _literal(found["literal"] or ""))
        return lambda value: filter(passes, _items(value))
    name = re.sub(r"\\(.)", r"\1", found["name"] or found["quoted"])
    return lambda value: [value[name]] if isinstance(value, dict) and name in value else []


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _literal(text: str) -> Any:
    text = text.strip()
    if text.startswith("'"):
        return text.strip("'")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text


def _passes(subject: str, sign: str | None, literal: Any, item: Any) -> bool:
    try:
        return any(sign is None or _COMPARE[sign](value, literal) for value in find(subject, item))
    except TypeError:
        return False
