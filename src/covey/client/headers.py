"""The response headers that a client acts on."""

import re
from collections.abc import Iterable, Mapping

LONGEST_WAIT = 60.0
_WARNING = re.compile(r'(\d{3}) \S+ "((?:[^"\\]|\\.)*)"')


def retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("Retry-After", "").strip()
    return min(float(value), LONGEST_WAIT) if value.isascii() and value.isdigit() else None


def warning_texts(values: Iterable[str]) -> list[str]:
    """Kubernetes warns with code 299; the other codes are about caches."""
    found = (match for value in values for match in _WARNING.findall(value))
    return [re.sub(r"\\(.)", r"\1", text) for code, text in found if code == "299"]
