"""Decodes and validates objects, with the machinery that the rules in `covey.api.kinds` share."""

from covey.api.validation.decode_object import conform as conform
from covey.api.validation.validate_object import check as check
