"""Builds the transforms by which an informer caches only the fields that are read."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from covey.api.objects import Obj

#: Returns what to keep of a value.
Trim = Callable[[Any], Any]


@lru_cache(maxsize=4096)
def _shared_text(text: str) -> str:
    """Returns an equal string that was seen lately. `sys.intern` never frees one on Python 3.12."""
    return text


def whole(value: Any) -> Any:
    return value


def shared(value: Any) -> Any:
    """Keeps a value whose strings many objects repeat, with one copy of each."""
    if isinstance(value, str):
        return _shared_text(value)
    if isinstance(value, dict):
        return {_shared_text(key): shared(each) for key, each in value.items()}
    return list(map(shared, value)) if isinstance(value, list) else value


def fields(**trims: Trim) -> Callable[[Obj], Obj]:
    """Keeps the named fields of an object, each as its function trims it. Null ones are left out."""

    def trim(obj: Obj) -> Obj:
        return {name: keep(value) for name, keep in trims.items() if (value := obj.get(name)) is not None}

    return trim


def each(trim: Trim) -> Trim:
    return lambda values: list(map(trim, values))


def keys(*wanted: str) -> Trim:
    """Keeps these labels or annotations."""
    return fields(**dict.fromkeys(wanted, shared))


#: The metadata that an informer itself reads.
IDENTITY: Mapping[str, Trim] = {"name": shared, "namespace": shared, "uid": whole, "resourceVersion": whole}
