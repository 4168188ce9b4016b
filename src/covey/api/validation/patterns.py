"""Users' regular expressions. They run on RE2, which has Go's syntax and takes time linear in the text."""

from functools import lru_cache
from itertools import islice
from typing import Any


class PatternError(ValueError):
    """RE2 cannot compile a pattern."""

    @property
    def is_too_large(self) -> bool:
        """Whether the syntax is right, so that Go may accept it."""
        return "pattern too large" in str(self)


def pattern_error(pattern: str) -> PatternError | None:
    compiled = _compile(pattern)
    return compiled if isinstance(compiled, PatternError) else None


def satisfies(pattern: str, text: str) -> bool:
    """Whether the pattern matches anywhere in the text. One that does not compile constrains nothing."""
    compiled = _compile(pattern)
    return isinstance(compiled, PatternError) or compiled.search(_encode(text)) is not None


def find_all(pattern: str, text: str, most: int) -> list[str]:
    """The first matches in the text, or all of them if `most` is negative. Raises PatternError."""
    if isinstance(compiled := _compile(pattern), PatternError):
        raise compiled
    matches = islice(compiled.finditer(_encode(text)), None if most < 0 else most)
    return [found[0].decode(errors="replace") for found in matches]


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(_encode(pattern), options)
    except re2.error as error:
        reason = error.args[0]
        return PatternError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason)


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
