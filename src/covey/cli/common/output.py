"""Prints lines for the user, with control characters escaped."""

import sys
from collections.abc import Sequence

from covey.api.terminal_text import printable


def print_result(text: object) -> None:
    """Print a command's result on standard output."""
    print(printable(str(text)), flush=True)


def print_note(text: object) -> None:
    """Print progress or advice on standard error."""
    print(printable(str(text)), file=sys.stderr, flush=True)


def print_warning(text: str) -> None:
    print_note(f"Warning: {text}")


def print_error(text: str) -> None:
    print_note(f"error: {text}")


def align_columns(rows: Sequence[Sequence[str]], *, gap: int) -> list[str]:
    """Lay rows out as lines of left-aligned columns, `gap` spaces apart."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(" " * gap).join(map(str.ljust, row, widths)).rstrip() for row in rows]
