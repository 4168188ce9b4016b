"""The columns that `kubectl get` prints for the StatefulSet kind."""

from covey.api.columns import AGE, NAME, computed, container_columns, ready_replicas

COLUMNS = [NAME, computed("Ready", ready_replicas), AGE, *container_columns("spec")]
