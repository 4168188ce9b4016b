"""Retry delays."""


def backoff(failures: int, *, first: float, most: float) -> float:
    """No delay before any failure; then `first`, doubling up to `most`."""
    return min(most, first * 2.0 ** min(failures - 1, 32)) if failures else 0.0
