"""The columns that `kubectl get` prints for the PodDisruptionBudget kind."""

from covey.api.columns import AGE, NAME, computed_column, field_column
from covey.api.objects import dig

COLUMNS = [
    NAME,
    computed_column("Min Available", lambda obj: str(dig(obj, "spec", "minAvailable", default="N/A"))),
    computed_column("Max Unavailable", lambda obj: str(dig(obj, "spec", "maxUnavailable", default="N/A"))),
    field_column("Allowed Disruptions", "status.disruptionsAllowed", 0),
    AGE,
]
