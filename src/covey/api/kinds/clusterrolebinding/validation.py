"""Validates ClusterRoleBinding objects."""

from covey.api.kinds.loader import Validation
from covey.api.kinds.rolebinding.validation import check_binding
from covey.api.validation.formats import path_segment_problem

VALIDATION = Validation(check_binding, name=path_segment_problem)
