"""Services, Endpoints and EndpointSlices. Their values end up in DNS answers and nftables rules."""

from covey.api.affinity_annotations import parse_keys, parse_min_endpoints
from covey.api.kinds.pod.container_validation import PROTOCOLS
from covey.api.names import AFFINITY, AFFINITY_MIN_ENDPOINTS, TOLERATE_UNREADY
from covey.api.objects import Obj, annotations_of
from covey.api.validation.formats import cidr_problem, endpoint_ip_problem, port_problem
from covey.api.validation.metadata import check_labels, key_problem, label_name_problem, subdomain_problem
from covey.api.validation.report import Report, each
from covey.api.validation.unsupported_fields import warn_of_service

_TRAFFIC_POLICIES = ("Cluster", "Local")
_CHOICES = {
    "type": ("ClusterIP", "ExternalName", "LoadBalancer", "NodePort"),
    "sessionAffinity": ("ClientIP", "None"),
    "internalTrafficPolicy": _TRAFFIC_POLICIES,
    "externalTrafficPolicy": _TRAFFIC_POLICIES,
    "ipFamilyPolicy": ("PreferDualStack", "RequireDualStack", "SingleStack"),
    "trafficDistribution": ("PreferClose", "PreferSameZone", "PreferSameNode"),
}
_MAX_ENDPOINTS = 1000


def check_service(service: Obj, old: Obj | None, report: Report) -> None:
    spec = service["spec"]
    for field, choices in _CHOICES.items():
        report.choice(spec, field, "spec", choices)
    check_labels(spec.get("selector", {}), "spec.selector", report)
    if spec["type"] == "ExternalName":
        _check_external_name(spec, report)
    else:
        _check_cluster_ip(spec, old and old["spec"], report)
    _check_ports(spec, report)
    _check_external_access(spec, report)
    if spec["sessionAffinity"] == "ClientIP":
        path = "spec.sessionAffinityConfig.clientIP"
        report.between(spec["sessionAffinityConfig"]["clientIP"], "timeoutSeconds", path, 1, 86400)
    if "annotations" in service["metadata"]:
        _check_annotations(service, report)
    warn_of_service(service, report)


def _check_external_name(spec: Obj, report: Report) -> None:
    report.needs(spec, "externalName", "spec", lambda name: subdomain_problem(name.removesuffix(".")))
    for field in ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"):
        if field in spec:
            report.forbidden(f"spec.{field}", "may not be set for ExternalName services")


def _check_cluster_ip(spec: Obj, old: Obj | None, report: Report) -> None:
    """The registry has already checked the address itself, in allocating it."""
    address = spec.get("clusterIP")
    if old and old.get("clusterIP", address) != address:
        report.invalid("spec.clusterIPs[0]", [address], "may not change once set")
    elif spec.get("clusterIPs", [address]) != [address]:
        report.invalid("spec.clusterIPs", spec["clusterIPs"], "must hold `clusterIP` and nothing else")
    if address == "None" and spec["type"] in ("NodePort", "LoadBalancer"):
        report.invalid("spec.clusterIPs[0]", "None", f"may not be set to 'None' for {spec['type']} services")
    if address != "None":
        report.needs(spec, "ports", "spec")
    for family in spec.get("ipFamilies", ()):
        report.choice({"ipFamilies": family}, "ipFamilies", "spec", ("IPv4", "IPv6"))


def _check_ports(spec: Obj, report: Report) -> None:
    numbers: set[str] = set()
    node_ports: set[str] = set()
    for port, path in _named_ports(spec, "spec", report):
        report.text(f"{path}.targetPort", port["targetPort"], port_problem)
        report.distinct(numbers, f"{port['port']}/{port['protocol']}", path)
        if "nodePort" in port:
            report.optional(port, "nodePort", path, port_problem)
            report.distinct(node_ports, f"{port['nodePort']}/{port['protocol']}", f"{path}.nodePort")
            if spec["type"] == "ClusterIP":
                report.forbidden(f"{path}.nodePort", "may not be used when `type` is 'ClusterIP'")


def _named_ports(
    parent: Obj, path: str, report: Report, *, names_optional: bool = False
) -> list[tuple[Obj, str]]:
    """Checks what the ports of all three kinds have in common."""
    ports, names = list(each(parent, "ports", path)), set[str]()
    for port, port_path in ports:
        if port.get("name") or (len(ports) > 1 and not names_optional):
            report.needs(port, "name", port_path, label_name_problem)
        if "name" in port:
            report.distinct(names, port["name"], f"{port_path}.name")
        report.optional(port, "port", port_path, port_problem)
        report.choice(port, "protocol", port_path, PROTOCOLS)
        report.optional(port, "appProtocol", port_path, key_problem)
    return ports


def _check_external_access(spec: Obj, report: Report) -> None:
    for address, path in each(spec, "externalIPs", "spec"):
        report.text(path, address, endpoint_ip_problem)
    for block, path in each(spec, "loadBalancerSourceRanges", "spec"):
        report.text(path, block, cidr_problem)
    if "healthCheckNodePort" in spec and (spec["type"], spec.get("externalTrafficPolicy")) != (
        "LoadBalancer",
        "Local",
    ):
        detail = "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'"
        report.invalid("spec.healthCheckNodePort", spec["healthCheckNodePort"], detail)
    if spec["type"] == "LoadBalancer":
        return
    for field in ("loadBalancerSourceRanges", "allocateLoadBalancerNodePorts", "loadBalancerClass"):
        if field in spec:
            report.forbidden(f"spec.{field}", "may only be used when `type` is 'LoadBalancer'")
    if "externalTrafficPolicy" in spec and spec["type"] != "NodePort" and "externalIPs" not in spec:
        detail = "may only be set for externally-accessible services"
        report.invalid("spec.externalTrafficPolicy", spec["externalTrafficPolicy"], detail)


def _check_annotations(service: Obj, report: Report) -> None:
    annotations, spec = annotations_of(service), service["spec"]
    for key, parse in ((AFFINITY, parse_keys), (AFFINITY_MIN_ENDPOINTS, parse_min_endpoints)):
        try:
            if key in annotations:
                parse(annotations[key])
        except ValueError as error:
            report.invalid(f"metadata.annotations[{key}]", annotations[key], str(error))
    if AFFINITY in annotations:
        if spec.get("clusterIP") == "None" or spec["type"] == "ExternalName":
            kind = "an ExternalName" if spec["type"] == "ExternalName" else "a headless"
            detail = f"needs a cluster IP, and {kind} Service has none: its clients connect past the proxy"
            report.forbidden(f"metadata.annotations[{AFFINITY}]", detail)
        if "trafficDistribution" in spec:
            report.warn("spec.trafficDistribution", f"ignored, because the {AFFINITY} annotation is set")
    elif AFFINITY_MIN_ENDPOINTS in annotations:
        report.warn(f"metadata.annotations[{AFFINITY_MIN_ENDPOINTS}]", f"ignored without {AFFINITY}")
    if TOLERATE_UNREADY in annotations:
        message = "Kubernetes no longer reads this annotation; set spec.publishNotReadyAddresses"
        report.warn(f"metadata.annotations[{TOLERATE_UNREADY}]", message)


def check_endpoints(endpoints: Obj, _: Obj | None, report: Report) -> None:
    for subset, path in each(endpoints, "subsets", ""):
        addresses = [*each(subset, "addresses", path), *each(subset, "notReadyAddresses", path)]
        if not addresses:
            report.required(path, "must specify `addresses` or `notReadyAddresses`")
        for address, address_path in addresses:
            report.text(f"{address_path}.ip", address["ip"], endpoint_ip_problem)
            _check_endpoint_names(address, address_path, report)
        _named_ports(subset, path, report)


def check_endpoint_slice(obj: Obj, old: Obj | None, report: Report) -> None:
    family = obj["addressType"]
    report.choice(obj, "addressType", "", ("FQDN", "IPv4", "IPv6"))
    if old:
        report.immutable(obj, old, "addressType", "")
    if len(obj["endpoints"]) > _MAX_ENDPOINTS:
        report.invalid("endpoints", len(obj["endpoints"]), f"must have at most {_MAX_ENDPOINTS} items")
    # A slice is rewritten whole for each pod that changes, so addresses already checked are skipped.
    known = {address for endpoint in (old or {}).get("endpoints", ()) for address in endpoint["addresses"]}
    for endpoint, path in each(obj, "endpoints", ""):
        if not endpoint["addresses"]:
            report.required(f"{path}.addresses", "must contain at least 1 address")
        for index, address in enumerate(endpoint["addresses"]):
            if address not in known and (problem := _address_problem(address, family)):
                report.invalid(f"{path}.addresses[{index}]", address, problem)
        _check_endpoint_names(endpoint, path, report)
    _named_ports(obj, "", report, names_optional=True)


def _address_problem(address: str, family: str) -> str | None:
    if family == "FQDN":
        return subdomain_problem(address.removesuffix("."))
    is_of_family = (":" in address) == (family == "IPv6")
    return endpoint_ip_problem(address) if is_of_family else f"must be an {family} address"


def _check_endpoint_names(endpoint: Obj, path: str, report: Report) -> None:
    report.optional(endpoint, "hostname", path, label_name_problem)
    report.optional(endpoint, "nodeName", path, subdomain_problem)
