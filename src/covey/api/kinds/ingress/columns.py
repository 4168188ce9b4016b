"""The columns that `kubectl get` prints for the Ingress kind."""

from covey.api.columns import AGE, NAME, NONE, computed, first_few, joined, listed, plain
from covey.api.kinds.service.columns import load_balancer_addresses
from covey.api.objects import Obj, dig


def _hosts(ingress: Obj) -> str:
    return first_few([rule["host"] for rule in listed(ingress, "spec", "rules") if rule.get("host")], "*")


COLUMNS = [
    NAME,
    plain("Class", "spec.ingressClassName", NONE),
    computed("Hosts", _hosts),
    computed("Address", lambda obj: joined(load_balancer_addresses(obj), "")),
    computed("Ports", lambda obj: "80, 443" if dig(obj, "spec", "tls") else "80"),
    AGE,
]
