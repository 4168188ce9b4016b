"""TODO"""

from collections.abc import Callable
from typing import Any

from covey.api.objects import Obj, clone


def default_fields(**defaults: Any) -> Callable[[Obj], None]:
    flat = not any(isinstance(value, dict | list) for value in defaults.values())

    def set_defaults(value: Obj) -> None:
        for key, default in (defaults if flat else clone(defaults)).items():
            if key not in value:
                value[key] = default

    return set_defaults


def rolling_update_defaults(**limits: int | str) -> Callable[[Obj], None]:
    def set_defaults(strategy: Obj) -> None:
        if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
            default_fields(**limits)(strategy.setdefault("rollingUpdate", {}))

    return set_defaults
