"""Prints lines for the user, with control characters escaped."""

import sys
from collections.abc import Sequence

from covey.api.text import printable


def say(text: object) -> None:
    """Print a command's result on standard output."""
    print(printable(str(text)), flush=True)


def note(text: object) -> None:
    """Print progress or advice on standard error."""
    print(printable(str(text)), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"Warning: {text}")


def print_error(text: str) -> None:
    note(f"error: {text}")


def align_columns(rows: Sequence[Sequence[str]], *, gap: int) -> list[str]:
    """Lay rows out as lines of left-aligned columns, `gap` spaces apart."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(" " * gap).join(map(str.ljust, row, widths)).rstrip() for row in rows]
