"""The columns that `kubectl get` prints for the Deployment kind."""

from covey.api.columns import AGE, NAME, computed, container_columns, plain, ready_replicas, selector_column

COLUMNS = [
    NAME,
    computed("Ready", ready_replicas),
    plain("Up-to-date", "status.updatedReplicas", 0),
    plain("Available", "status.availableReplicas", 0),
    AGE,
    *container_columns("spec"),
    selector_column("spec"),
]
