"""The columns that `kubectl get` prints for the RuntimeClass kind."""

from covey.api.columns import AGE, NAME, field_column

COLUMNS = [NAME, field_column("Handler", "handler"), AGE]
