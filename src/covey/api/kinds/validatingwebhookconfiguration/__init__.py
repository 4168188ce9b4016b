"""The rules of the ValidatingWebhookConfiguration kind."""
