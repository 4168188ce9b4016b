"""Validates ClusterRoleBinding objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.rolebinding.validation import validate_role_binding
from covey.api.validation.formats import path_segment_problem

VALIDATION = Validation(validate_role_binding, name=path_segment_problem)
