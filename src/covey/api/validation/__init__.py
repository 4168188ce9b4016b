"""Whether an object is accepted, and what it reads back as.

A write goes through `conform` (shape and defaults), then the registry's own changes, then `check`
(meaning, immutability and Warnings). Code that reads a stored object may trust its shape.
"""

from covey.api.validation.checks import check
from covey.api.validation.conformance import conform

__all__ = ["check", "conform"]
