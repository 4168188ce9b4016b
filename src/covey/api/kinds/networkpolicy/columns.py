"""The columns that `kubectl get` prints for the NetworkPolicy kind."""

from covey.api.columns import AGE, NAME, computed_column, format_label_selector
from covey.api.objects import dig

COLUMNS = [
    NAME,
    computed_column("Pod-Selector", lambda obj: format_label_selector(dig(obj, "spec", "podSelector"))),
    AGE,
]
