"""The columns that `kubectl get` prints for the DaemonSet kind."""

from covey.api.columns import (
    AGE,
    NAME,
    computed_column,
    container_columns,
    field_column,
    format_labels,
    selector_column,
)
from covey.api.objects import dig

COLUMNS = [
    NAME,
    field_column("Desired", "status.desiredNumberScheduled", 0),
    field_column("Current", "status.currentNumberScheduled", 0),
    field_column("Ready", "status.numberReady", 0),
    field_column("Up-to-date", "status.updatedNumberScheduled", 0),
    field_column("Available", "status.numberAvailable", 0),
    computed_column(
        "Node Selector", lambda obj: format_labels(dig(obj, "spec", "template", "spec", "nodeSelector"))
    ),
    AGE,
    *container_columns("spec"),
    selector_column("spec"),
]
