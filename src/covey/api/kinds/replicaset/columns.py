"""The columns that `kubectl get` prints for the ReplicaSet kind."""

from covey.api.columns import AGE, NAME, container_columns, plain, selector_column

REPLICA_COLUMNS = [
    NAME,
    plain("Desired", "spec.replicas", 0),
    plain("Current", "status.replicas", 0),
    plain("Ready", "status.readyReplicas", 0),
    AGE,
    *container_columns("spec"),
]

COLUMNS = [*REPLICA_COLUMNS, selector_column("spec")]
