"""The columns that `kubectl get` prints for the StatefulSet kind."""

from covey.api.columns import AGE, NAME, computed_column, container_columns, ready_replicas

COLUMNS = [NAME, computed_column("Ready", ready_replicas), AGE, *container_columns("spec")]
