"""The columns that `kubectl get` prints for the Service kind."""

from covey.api.columns import AGE, NAME, NONE, computed, joined, label_list, listed, plain
from covey.api.objects import Obj, dig


def load_balancer_addresses(obj: Obj) -> list[str]:
    entries = listed(obj, "status", "loadBalancer", "ingress")
    return sorted({entry.get("ip") or entry.get("hostname", "") for entry in entries} - {""})


def _external_ip(service: Obj) -> str:
    own = listed(service, "spec", "externalIPs")
    match dig(service, "spec", "type"):
        case "ExternalName":
            return str(dig(service, "spec", "externalName", default=""))
        case "LoadBalancer":
            return joined(load_balancer_addresses(service) + own, "<pending>")
    return joined(own)


def _service_port(port: Obj) -> str:
    node_port = f":{port['nodePort']}" if port.get("nodePort") else ""
    return f"{port.get('port', 0)}{node_port}/{port.get('protocol', 'TCP')}"


COLUMNS = [
    NAME,
    plain("Type", "spec.type"),
    plain("Cluster-IP", "spec.clusterIP", NONE),
    computed("External-IP", _external_ip),
    computed("Port(s)", lambda obj: joined(map(_service_port, listed(obj, "spec", "ports")))),
    AGE,
    computed("Selector", lambda obj: label_list(dig(obj, "spec", "selector"))).wide(),
]
