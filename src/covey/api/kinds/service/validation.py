"""Validates Service objects."""

from covey.api.affinity_annotations import parse_keys, parse_min_endpoints
from covey.api.kinds.loader import Validation
from covey.api.kinds.pod.container_validation import PROTOCOLS
from covey.api.objects import Obj, annotations_of
from covey.api.validation.formats import (
    cidr_problem,
    dns1035_label_problem,
    endpoint_ip_problem,
    port_problem,
)
from covey.api.validation.metadata import key_problem, label_name_problem, subdomain_problem, validate_labels
from covey.api.validation.report import Report, items_with_paths
from covey.api.validation.unsupported_fields import warn_about_service
from covey.api.well_known import AFFINITY, AFFINITY_MIN_ENDPOINTS, TOLERATE_UNREADY

_TRAFFIC_POLICIES = ("Cluster", "Local")
_CHOICES = {
    "type": ("ClusterIP", "ExternalName", "LoadBalancer", "NodePort"),
    "sessionAffinity": ("ClientIP", "None"),
    "internalTrafficPolicy": _TRAFFIC_POLICIES,
    "externalTrafficPolicy": _TRAFFIC_POLICIES,
    "ipFamilyPolicy": ("PreferDualStack", "RequireDualStack", "SingleStack"),
    "trafficDistribution": ("PreferClose", "PreferSameZone", "PreferSameNode"),
}


def validate_service(service: Obj, old: Obj | None, report: Report) -> None:
    spec = service["spec"]
    for field, choices in _CHOICES.items():
        report.check_enum(spec, field, "spec", choices)
    validate_labels(spec.get("selector", {}), "spec.selector", report)
    if spec["type"] == "ExternalName":
        _validate_external_name(spec, report)
    else:
        _validate_cluster_ip(spec, old and old["spec"], report)
    _validate_ports(spec, report)
    _validate_external_access(spec, report)
    if spec["sessionAffinity"] == "ClientIP":
        path = "spec.sessionAffinityConfig.clientIP"
        report.check_range(spec["sessionAffinityConfig"]["clientIP"], "timeoutSeconds", path, 1, 86400)
    if "annotations" in service["metadata"]:
        _validate_annotations(service, report)
    warn_about_service(service, report)


def _validate_external_name(spec: Obj, report: Report) -> None:
    report.check_required(
        spec, "externalName", "spec", lambda name: subdomain_problem(name.removesuffix("."))
    )
    for field in ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"):
        if field in spec:
            report.forbidden(f"spec.{field}", "may not be set for ExternalName services")


def _validate_cluster_ip(spec: Obj, old: Obj | None, report: Report) -> None:
    """Checks how the cluster IP is used. The allocator has already checked the address itself."""
    address = spec.get("clusterIP")
    if old and old.get("clusterIP", address) != address:
        report.invalid("spec.clusterIPs[0]", [address], "may not change once set")
    elif spec.get("clusterIPs", [address]) != [address]:
        report.invalid("spec.clusterIPs", spec["clusterIPs"], "must hold `clusterIP` and nothing else")
    if address == "None" and spec["type"] in ("NodePort", "LoadBalancer"):
        report.invalid("spec.clusterIPs[0]", "None", f"may not be set to 'None' for {spec['type']} services")
    if address != "None":
        report.check_required(spec, "ports", "spec")
    for family in spec.get("ipFamilies", ()):
        report.check_enum({"ipFamilies": family}, "ipFamilies", "spec", ("IPv4", "IPv6"))


def _validate_ports(spec: Obj, report: Report) -> None:
    numbers: set[str] = set()
    node_ports: set[str] = set()
    for port, path in validate_named_ports(spec, "spec", report):
        report.check_syntax(f"{path}.targetPort", port["targetPort"], port_problem)
        report.check_unique(numbers, f"{port['port']}/{port['protocol']}", path)
        if "nodePort" in port:
            report.check_optional(port, "nodePort", path, port_problem)
            report.check_unique(node_ports, f"{port['nodePort']}/{port['protocol']}", f"{path}.nodePort")
            if spec["type"] == "ClusterIP":
                report.forbidden(f"{path}.nodePort", "may not be used when `type` is 'ClusterIP'")


def validate_named_ports(
    parent: Obj, path: str, report: Report, *, names_optional: bool = False
) -> list[tuple[Obj, str]]:
    """Checks the rules that the ports of Services, Endpoints and EndpointSlices share."""
    ports, names = list(items_with_paths(parent, "ports", path)), set[str]()
    for port, port_path in ports:
        if port.get("name") or (len(ports) > 1 and not names_optional):
            report.check_required(port, "name", port_path, label_name_problem)
        if "name" in port:
            report.check_unique(names, port["name"], f"{port_path}.name")
        report.check_optional(port, "port", port_path, port_problem)
        report.check_enum(port, "protocol", port_path, PROTOCOLS)
        report.check_optional(port, "appProtocol", port_path, key_problem)
    return ports


def _validate_external_access(spec: Obj, report: Report) -> None:
    for address, path in items_with_paths(spec, "externalIPs", "spec"):
        report.check_syntax(path, address, endpoint_ip_problem)
    for block, path in items_with_paths(spec, "loadBalancerSourceRanges", "spec"):
        report.check_syntax(path, block, cidr_problem)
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


def _validate_annotations(service: Obj, report: Report) -> None:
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


VALIDATION = Validation(validate_service, name=dns1035_label_problem)
