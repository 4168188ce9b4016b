"""Whether an object is accepted, and what it reads back as.

A write goes through `conform` (shape and defaults), then the registry's own changes, then `check`
(meaning, immutability and Warnings). Code that reads a stored object may trust its shape.
"""

from covey.api.validation.decode_object import conform
from covey.api.validation.validate_object import check

__all__ = ["check", "conform"]
