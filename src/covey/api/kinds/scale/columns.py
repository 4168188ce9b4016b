"""The columns that `kubectl get` prints for the Scale kind."""

from covey.api.columns import AGE, NAME, field_column

COLUMNS = [
    NAME,
    field_column("Desired", "spec.replicas", 0),
    field_column("Available", "status.replicas", 0),
    AGE,
]
