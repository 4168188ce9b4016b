"""The columns that `kubectl get` prints for the DaemonSet kind."""

from covey.api.columns import AGE, NAME, computed, container_columns, label_list, plain, selector_column
from covey.api.objects import dig

COLUMNS = [
    NAME,
    plain("Desired", "status.desiredNumberScheduled", 0),
    plain("Current", "status.currentNumberScheduled", 0),
    plain("Ready", "status.numberReady", 0),
    plain("Up-to-date", "status.updatedNumberScheduled", 0),
    plain("Available", "status.numberAvailable", 0),
    computed("Node Selector", lambda obj: label_list(dig(obj, "spec", "template", "spec", "nodeSelector"))),
    AGE,
    *container_columns("spec"),
    selector_column("spec"),
]
