"""Validates ClusterRole objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.role.validation import validate_role
from covey.api.validation.formats import path_segment_problem

VALIDATION = Validation(validate_role, name=path_segment_problem)
