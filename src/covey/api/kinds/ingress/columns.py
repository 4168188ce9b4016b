"""The columns that `kubectl get` prints for the Ingress kind."""

from covey.api.columns import (
    AGE,
    NAME,
    NONE,
    computed_column,
    field_column,
    join_commas,
    join_first_three,
    list_at,
)
from covey.api.kinds.service.columns import load_balancer_addresses
from covey.api.objects import Obj, dig


def _hosts(ingress: Obj) -> str:
    return join_first_three(
        [rule["host"] for rule in list_at(ingress, "spec", "rules") if rule.get("host")], "*"
    )


COLUMNS = [
    NAME,
    field_column("Class", "spec.ingressClassName", NONE),
    computed_column("Hosts", _hosts),
    computed_column("Address", lambda obj: join_commas(load_balancer_addresses(obj), "")),
    computed_column("Ports", lambda obj: "80, 443" if dig(obj, "spec", "tls") else "80"),
    AGE,
]
