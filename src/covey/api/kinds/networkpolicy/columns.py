"""The columns that `kubectl get` prints for the NetworkPolicy kind."""

from covey.api.columns import AGE, NAME, computed, label_selector
from covey.api.objects import dig

COLUMNS = [
    NAME,
    computed("Pod-Selector", lambda obj: label_selector(dig(obj, "spec", "podSelector"))),
    AGE,
]
