"""The columns that `kubectl get` prints for the ReplicaSet kind."""

from covey.api.columns import AGE, NAME, container_columns, field_column, selector_column

REPLICA_COLUMNS = [
    NAME,
    field_column("Desired", "spec.replicas", 0),
    field_column("Current", "status.replicas", 0),
    field_column("Ready", "status.readyReplicas", 0),
    AGE,
    *container_columns("spec"),
]

COLUMNS = [*REPLICA_COLUMNS, selector_column("spec")]
