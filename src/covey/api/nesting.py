"""The limit on how deeply a JSON value may nest."""

from typing import Any

#: Deep enough for any real object, and well inside what the JSON encoder takes.
MAX_DEPTH = 100


def is_deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        if not (level := [item for container in containers for item in container]):
            return False
    return True
