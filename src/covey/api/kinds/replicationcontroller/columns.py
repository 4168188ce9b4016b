"""The columns that `kubectl get` prints for the ReplicationController kind."""

from covey.api.columns import computed, label_list
from covey.api.kinds.replicaset.columns import REPLICA_COLUMNS
from covey.api.objects import dig

COLUMNS = [
    *REPLICA_COLUMNS,
    computed("Selector", lambda obj: label_list(dig(obj, "spec", "selector"))).wide(),
]
