"""The columns that `kubectl get` prints for the Namespace kind."""

from covey.api.columns import AGE, NAME, field_column

COLUMNS = [NAME, field_column("Status", "status.phase"), AGE]
