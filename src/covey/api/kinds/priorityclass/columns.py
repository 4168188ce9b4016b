"""The columns that `kubectl get` prints for the PriorityClass kind."""

from covey.api.columns import AGE, NAME, plain

COLUMNS = [
    NAME,
    plain("Value", "value", 0),
    plain("Global-Default", "globalDefault", False),
    AGE,
    plain("PreemptionPolicy", "preemptionPolicy"),
]
