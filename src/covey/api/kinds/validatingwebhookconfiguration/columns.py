"""The columns that `kubectl get` prints for the ValidatingWebhookConfiguration kind."""

from covey.api.columns import AGE, NAME, count_column

COLUMNS = [NAME, count_column("Webhooks", "webhooks"), AGE]
