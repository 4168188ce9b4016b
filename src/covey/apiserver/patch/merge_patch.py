"""JSON Merge Patch (RFC 7386)."""

from typing import Any

from covey.api.objects import Obj


def merge_patch(target: Any, patch: Obj) -> Obj:
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge_patch(merged.get(name), value) if isinstance(value, dict) else value
    return merged
