"""Counts kept in annotations and other text that anyone may have written."""


def parse_count(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None
