"""The columns that `kubectl get` prints for the PriorityClass kind."""

from covey.api.columns import AGE, NAME, field_column

COLUMNS = [
    NAME,
    field_column("Value", "value", 0),
    field_column("Global-Default", "globalDefault", False),
    AGE,
    field_column("PreemptionPolicy", "preemptionPolicy"),
]
