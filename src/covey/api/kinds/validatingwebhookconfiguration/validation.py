"""Validates ValidatingWebhookConfiguration objects."""

from covey.api.kinds.loader import Validation
from covey.api.validation.admission_registration import validate_webhooks

VALIDATION = Validation(validate_webhooks)
