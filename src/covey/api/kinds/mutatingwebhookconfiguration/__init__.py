"""The rules of the MutatingWebhookConfiguration kind."""
