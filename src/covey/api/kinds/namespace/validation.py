"""Validates Namespace objects."""

from covey.api.kinds.loader import Validation
from covey.api.validation.metadata import label_name_problem

VALIDATION = Validation(name=label_name_problem)
