"""The columns that `kubectl get` prints for the ReplicationController kind."""

from covey.api.columns import computed_column, format_labels
from covey.api.kinds.replicaset.columns import REPLICA_COLUMNS
from covey.api.objects import dig

COLUMNS = [
    *REPLICA_COLUMNS,
    computed_column("Selector", lambda obj: format_labels(dig(obj, "spec", "selector"))).wide(),
]
