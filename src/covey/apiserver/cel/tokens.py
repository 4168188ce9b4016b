"""Reads an expression as tokens, for the two jobs that the CEL library cannot do."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""//[^\n]* | [bB]?[rR](?:\"{3}.*?\"{3} | '{3}.*?'{3} | "[^"]*" | '[^']*')
    | [bB]?(?:\"{3}(?:\\.|[^\\])*?\"{3} | '{3}(?:\\.|[^\\])*?'{3} | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*')
    | \w+ | \s+ | .""",
    re.VERBOSE | re.DOTALL,
)
_RETURN_OPTIONALS = ("validate", "named")


def tokens_of(expression: str) -> list[str]:
    return [each for each in _TOKEN.findall(expression) if not each.isspace() and not each.startswith("//")]


def with_optional_results(expression: str) -> str:
    """Appends `[?0]` to calls that must give an optional. A Python function cannot return one, so it returns
    a list of at most one item."""
    pieces, calls, last = [], [], ["", ""]
    for token in _TOKEN.findall(expression):
        if token == "(":
            calls.append(last[0] == "." and last[1] in _RETURN_OPTIONALS)
        pieces.append(")[?0]" if token == ")" and calls and calls.pop() else token)
        last = last if token.isspace() else [last[1], token]
    return "".join(pieces)


def selected_fields(expression: str, variables: tuple[str, ...]) -> Iterator[list[str]]:
    """For each `self.a.b`, where `self` is one of `variables`, yields `["a", "b"]`."""
    tokens = ["", *(each for each in tokens_of(expression) if each != "?"), "", "", ""]
    for index, token in enumerate(tokens):
        if token in variables and tokens[index - 1] != ".":
            fields, at = [], index + 1
            while tokens[at] == "." and tokens[at + 1].isidentifier() and tokens[at + 2] != "(":
                fields.append(tokens[at + 1])
                at += 2
            yield fields
