"""The columns that `kubectl get` prints for the Deployment kind."""

from covey.api.columns import (
    AGE,
    NAME,
    computed_column,
    container_columns,
    field_column,
    ready_replicas,
    selector_column,
)

COLUMNS = [
    NAME,
    computed_column("Ready", ready_replicas),
    field_column("Up-to-date", "status.updatedReplicas", 0),
    field_column("Available", "status.availableReplicas", 0),
    AGE,
    *container_columns("spec"),
    selector_column("spec"),
]
