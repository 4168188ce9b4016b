"""Validates Event objects."""

from covey.api.kinds.loader import Validation
from covey.api.validation.formats import path_segment_problem

VALIDATION = Validation(name=path_segment_problem)
