"""Plain lines for the user. Whatever text they carry stays text."""

import sys

from covey.api.text import printable


def say(text: object) -> None:
    print(printable(str(text)), flush=True)


def note(text: object) -> None:
    print(printable(str(text)), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"Warning: {text}")


def complain(text: str) -> None:
    note(f"error: {text}")
