"""Sets Kubernetes' defaults for the Service kind."""

from covey.api.objects import Obj


def _set_service_port_defaults(port: Obj) -> None:
    port.setdefault("protocol", "TCP")
    port["targetPort"] = port.get("targetPort") or port["port"]


def _set_service_spec_defaults(spec: Obj) -> None:
    kind = spec.setdefault("type", "ClusterIP")
    if spec.setdefault("sessionAffinity", "None") == "ClientIP":
        client_ip = spec.setdefault("sessionAffinityConfig", {}).setdefault("clientIP", {})
        client_ip.setdefault("timeoutSeconds", 10800)
    else:
        spec.pop("sessionAffinityConfig", None)
    if kind in ("NodePort", "LoadBalancer") or (kind == "ClusterIP" and "externalIPs" in spec):
        spec.setdefault("externalTrafficPolicy", "Cluster")
    if kind == "LoadBalancer":
        spec.setdefault("allocateLoadBalancerNodePorts", True)
    if kind == "ExternalName":
        spec.pop("internalTrafficPolicy", None)
    else:
        spec.setdefault("internalTrafficPolicy", "Cluster")


DEFAULTS = {
    "api.core.v1.ServiceSpec": _set_service_spec_defaults,
    "api.core.v1.ServicePort": _set_service_port_defaults,
}
