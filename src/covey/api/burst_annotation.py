"""Parses the `covey/burst` annotation, which says how many pods of a set may start at once."""

import re
from dataclasses import dataclass

from covey.api.objects import Obj, annotations_of
from covey.api.quantities import scaled_count
from covey.api.well_known import BURST, BURST_ALPHA

BURST_RULE = "must be a count of 1 or more, a percentage from 1% to 100%, majority or all"
_VALID = re.compile(r"majority|all|[1-9][0-9]{0,8}|(?:[1-9][0-9]?|100)%")


@dataclass(frozen=True, slots=True)
class Burst:
    text: str

    def __post_init__(self) -> None:
        if not _VALID.fullmatch(self.text):
            raise ValueError(BURST_RULE)

    @property
    def is_majority(self) -> bool:
        return self.text == "majority"

    def width(self, replicas: int) -> int:
        """How many ordinals may be unavailable at once while pods start."""
        if self.is_majority:
            return replicas // 2 + 1
        if self.text.isdigit():
            return int(self.text)
        return max(1, scaled_count("100%" if self.text == "all" else self.text, replicas, round_up=True))


def burst_of(obj: Obj) -> Burst | None:
    """Parses the annotation. Raises ValueError for a bad value, which only real Kubernetes would store."""
    annotations = annotations_of(obj)
    text = annotations.get(BURST, annotations.get(BURST_ALPHA))
    return None if text is None else Burst(text)
