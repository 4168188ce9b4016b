"""Reads the fields of a Service that several components need."""

from typing import NamedTuple

from covey.api.objects import Obj, annotations_of, dig
from covey.api.pods import is_sidecar
from covey.api.selectors import Scope
from covey.api.well_known import TOLERATE_UNREADY

_GO_TRUE = ("1", "t", "T", "true", "True", "TRUE")


class Port(NamedTuple):
    name: str
    protocol: str
    number: int
    app_protocol: str = ""

    def as_json(self) -> Obj:
        port = {"name": self.name, "protocol": self.protocol, "port": self.number}
        return {**port, "appProtocol": self.app_protocol} if self.app_protocol else port


def read_ports(holder: Obj) -> tuple[Port, ...]:
    """Returns the ports of a Service's spec, an EndpointSlice, or one subset of an Endpoints object."""
    return tuple(
        Port(p.get("name") or "", p.get("protocol") or "TCP", p.get("port") or 0, p.get("appProtocol") or "")
        for p in holder.get("ports") or ()
    )


def selector_of(service: Obj | None) -> dict[str, str]:
    """Returns the pod selector, which is empty if the Service's endpoints do not come from pods."""
    spec = service.get("spec", {}) if service else {}
    return {} if spec.get("type") == "ExternalName" else spec.get("selector") or {}


def is_headless(service: Obj) -> bool:
    return bool(dig(service, "spec", "clusterIP") == "None")


def publishes_unready(service: Obj) -> bool:
    by_field = service["spec"].get("publishNotReadyAddresses")
    return bool(by_field) or annotations_of(service).get(TOLERATE_UNREADY) in _GO_TRUE


def target_port(pod: Obj, service_port: Obj) -> int | None:
    """Resolves `targetPort` on a pod, as upstream's FindPort does. Returns None if no port has that name."""
    target = service_port.get("targetPort") or service_port["port"]
    if isinstance(target, int):
        return target
    wanted = (target, service_port.get("protocol", "TCP"))
    sidecars = filter(is_sidecar, pod["spec"].get("initContainers") or ())
    for container in (*pod["spec"]["containers"], *sidecars):
        for port in container.get("ports") or ():
            if (port.get("name"), port.get("protocol", "TCP")) == wanted:
                return int(port["containerPort"])
    return None


WITH_CLUSTER_IP = Scope.parse(fields="spec.clusterIP!=None")


def wants_load_balancer(service: Obj) -> bool:
    return service["spec"].get("type") == "LoadBalancer" and not service["spec"].get("loadBalancerClass")
