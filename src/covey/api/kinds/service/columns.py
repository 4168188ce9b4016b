"""Rows of Services, their endpoints, and ingress."""

from covey.api.columns import (
    AGE,
    NAME,
    NONE,
    UNSET,
    computed,
    first_few,
    joined,
    label_list,
    label_selector,
    listed,
    plain,
)
from covey.api.objects import Obj, dig


def _balancer_addresses(obj: Obj) -> list[str]:
    entries = listed(obj, "status", "loadBalancer", "ingress")
    return sorted({entry.get("ip") or entry.get("hostname", "") for entry in entries} - {""})


def _external_ip(service: Obj) -> str:
    own = listed(service, "spec", "externalIPs")
    match dig(service, "spec", "type"):
        case "ExternalName":
            return str(dig(service, "spec", "externalName", default=""))
        case "LoadBalancer":
            return joined(_balancer_addresses(service) + own, "<pending>")
    return joined(own)


def _service_port(port: Obj) -> str:
    node_port = f":{port['nodePort']}" if port.get("nodePort") else ""
    return f"{port.get('port', 0)}{node_port}/{port.get('protocol', 'TCP')}"


def _endpoints(endpoints: Obj) -> str:
    subsets = listed(endpoints, "subsets")
    found = [
        _host_and_port(address.get("ip", ""), port.get("port"))
        for subset in subsets
        for port in subset.get("ports") or [{}]
        for address in listed(subset, "addresses")
    ]
    return first_few(found, "" if subsets else NONE)


def _host_and_port(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _slice_ports(endpoint_slice: Obj) -> str:
    ports = listed(endpoint_slice, "ports")
    return first_few([str(port.get("port", port.get("name", "*"))) for port in ports], UNSET)


def _slice_addresses(endpoint_slice: Obj) -> str:
    endpoints = listed(endpoint_slice, "endpoints")
    return first_few([address for endpoint in endpoints for address in listed(endpoint, "addresses")], UNSET)


def _hosts(ingress: Obj) -> str:
    return first_few([rule["host"] for rule in listed(ingress, "spec", "rules") if rule.get("host")], "*")


def _class_parameters(ingress_class: Obj) -> str:
    found = dig(ingress_class, "spec", "parameters")
    if not found:
        return NONE
    group = f".{found['apiGroup']}" if "apiGroup" in found else ""
    return f"{found.get('kind', '')}{group}/{found.get('name', '')}"


COLUMNS = {
    "Service": [
        NAME,
        plain("Type", "spec.type"),
        plain("Cluster-IP", "spec.clusterIP", NONE),
        computed("External-IP", _external_ip),
        computed("Port(s)", lambda obj: joined(map(_service_port, listed(obj, "spec", "ports")))),
        AGE,
        computed("Selector", lambda obj: label_list(dig(obj, "spec", "selector"))).wide(),
    ],
    "Endpoints": [NAME, computed("Endpoints", _endpoints), AGE],
    "EndpointSlice": [
        NAME,
        plain("AddressType", "addressType"),
        computed("Ports", _slice_ports),
        computed("Endpoints", _slice_addresses),
        AGE,
    ],
    "NetworkPolicy": [
        NAME,
        computed("Pod-Selector", lambda obj: label_selector(dig(obj, "spec", "podSelector"))),
        AGE,
    ],
    "Ingress": [
        NAME,
        plain("Class", "spec.ingressClassName", NONE),
        computed("Hosts", _hosts),
        computed("Address", lambda obj: joined(_balancer_addresses(obj), "")),
        computed("Ports", lambda obj: "80, 443" if dig(obj, "spec", "tls") else "80"),
        AGE,
    ],
    "IngressClass": [
        NAME,
        plain("Controller", "spec.controller"),
        computed("Parameters", _class_parameters),
        AGE,
    ],
}
