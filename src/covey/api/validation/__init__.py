"""Decodes and validates objects, with the machinery that the rules in `covey.api.kinds` share."""

from covey.api.validation.decode_object import decode_and_default as decode_and_default
from covey.api.validation.validate_object import validate as validate
