"""The columns that `kubectl get` prints for the Service kind."""

from covey.api.columns import (
    AGE,
    NAME,
    NONE,
    computed_column,
    field_column,
    format_labels,
    join_commas,
    list_at,
)
from covey.api.objects import Obj, dig


def load_balancer_addresses(obj: Obj) -> list[str]:
    entries = list_at(obj, "status", "loadBalancer", "ingress")
    return sorted({entry.get("ip") or entry.get("hostname", "") for entry in entries} - {""})


def _external_ip(service: Obj) -> str:
    own = list_at(service, "spec", "externalIPs")
    match dig(service, "spec", "type"):
        case "ExternalName":
            return str(dig(service, "spec", "externalName", default=""))
        case "LoadBalancer":
            return join_commas(load_balancer_addresses(service) + own, "<pending>")
    return join_commas(own)


def _service_port(port: Obj) -> str:
    node_port = f":{port['nodePort']}" if port.get("nodePort") else ""
    return f"{port.get('port', 0)}{node_port}/{port.get('protocol', 'TCP')}"


COLUMNS = [
    NAME,
    field_column("Type", "spec.type"),
    field_column("Cluster-IP", "spec.clusterIP", NONE),
    computed_column("External-IP", _external_ip),
    computed_column("Port(s)", lambda obj: join_commas(map(_service_port, list_at(obj, "spec", "ports")))),
    AGE,
    computed_column("Selector", lambda obj: format_labels(dig(obj, "spec", "selector"))).wide(),
]
