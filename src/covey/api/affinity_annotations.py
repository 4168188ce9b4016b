"""The `covey/affinity` annotations of a Service."""

import re
from dataclasses import dataclass

from covey.api.name_syntax import label_key_problem
from covey.api.objects import Obj, annotations_of
from covey.api.well_known import AFFINITY, AFFINITY_MIN_ENDPOINTS


@dataclass(frozen=True, slots=True)
class Affinity:
    keys: tuple[str, ...]
    min_endpoints: int = 1


def parse_keys(text: str) -> tuple[str, ...]:
    keys = tuple(key.strip() for key in text.split(","))
    for key in keys:
        if problem := label_key_problem(key):
            raise ValueError(f"must be label keys separated by commas; in {key!r}, the {problem}")
    if len(set(keys)) < len(keys):
        raise ValueError("must not repeat a label key")
    return keys


def parse_min_endpoints(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise ValueError("must be a whole number of 1 or more")
    return int(text)


def affinity_of(service: Obj) -> Affinity | None:
    """Parses the annotations. Raises ValueError for a bad value, which only real Kubernetes would store."""
    annotations = annotations_of(service)
    if AFFINITY not in annotations:
        return None
    minimum = parse_min_endpoints(annotations.get(AFFINITY_MIN_ENDPOINTS, "1"))
    return Affinity(parse_keys(annotations[AFFINITY]), minimum)
