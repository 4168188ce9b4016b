"""The columns that `kubectl get` prints for the PodDisruptionBudget kind."""

from covey.api.columns import AGE, NAME, computed, plain
from covey.api.objects import dig

COLUMNS = [
    NAME,
    computed("Min Available", lambda obj: str(dig(obj, "spec", "minAvailable", default="N/A"))),
    computed("Max Unavailable", lambda obj: str(dig(obj, "spec", "maxUnavailable", default="N/A"))),
    plain("Allowed Disruptions", "status.disruptionsAllowed", 0),
    AGE,
]
