"""Parses the `Retry-After` and `Warning` response headers."""

import re
from collections.abc import Iterable, Mapping

MAX_RETRY_AFTER_SECONDS = 60.0
_WARNING = re.compile(r'(\d{3}) \S+ "((?:[^"\\]|\\.)*)"')


def retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("Retry-After", "").strip()
    return min(float(value), MAX_RETRY_AFTER_SECONDS) if value.isascii() and value.isdigit() else None


def warning_texts(values: Iterable[str]) -> list[str]:
    """The texts of the warnings with code 299, which is the one that Kubernetes uses."""
    found = (match for value in values for match in _WARNING.findall(value))
    return [re.sub(r"\\(.)", r"\1", text) for code, text in found if code == "299"]
