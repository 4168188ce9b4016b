"""Builds the defaulting functions that several kinds use. Each changes a decoded value in place."""

from collections.abc import Callable
from typing import Any

from covey.api.objects import Obj, clone


def default_fields(**defaults: Any) -> Callable[[Obj], None]:
    """Returns a function that sets each of these fields where it is absent."""
    flat = not any(isinstance(value, dict | list) for value in defaults.values())

    def set_defaults(value: Obj) -> None:
        for key, default in (defaults if flat else clone(defaults)).items():
            if key not in value:
                value[key] = default

    return set_defaults


def rolling_update_defaults(**limits: int | str) -> Callable[[Obj], None]:
    """Returns a function that defaults an update strategy to RollingUpdate with these limits."""

    def set_defaults(strategy: Obj) -> None:
        if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
            default_fields(**limits)(strategy.setdefault("rollingUpdate", {}))

    return set_defaults
