"""Validates ClusterRole objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.role.validation import check_role
from covey.api.validation.formats import path_segment_problem

VALIDATION = Validation(check_role, name=path_segment_problem)
