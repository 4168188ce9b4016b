"""Parses and formats a Job's completion indexes, which are written as `1,3-5`."""

from collections.abc import Iterable
from itertools import groupby

from covey.api.quantities import parse_count


def parse_ranges(text: str) -> list[range]:
    """Parts that make no sense are skipped, as upstream skips them."""
    bounds = [part.split("-") for part in text.split(",")]
    return [range(int(b[0]), int(b[-1]) + 1) for b in bounds if all(parse_count(n) is not None for n in b)]


def parse_indexes(text: str, below: int) -> set[int]:
    return {index for span in parse_ranges(text) for index in range(span.start, min(span.stop, below))}


def format_indexes(indexes: Iterable[int]) -> str:
    runs = (
        [index for _, index in run]
        for _, run in groupby(enumerate(sorted(indexes)), key=lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs)
