"""The two ends of a connection, as a policy sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from typing import NamedTuple

from covey.api.objects import Obj, labels_of, namespace_of
from covey.api.pods import ip_of, is_sidecar
from covey.api.well_known import COMMAND_IP, DNS_IP, ROUTER_IP

#: Probes, webhook calls and node ports come from the first, and the test process from the second.
NODE_ADDRESSES = (ROUTER_IP, COMMAND_IP)


class NamedPort(NamedTuple):
    name: str
    protocol: str


@dataclass(frozen=True, slots=True)
class Host:
    """A pod, or with no namespace any other address. No selector matches the latter."""

    #: An IPv4 address, or empty.
    ip: str
    namespace: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    ports: frozenset[tuple[NamedPort, int]] = frozenset()

    @classmethod
    def of(cls, pod: Obj) -> "Host":
        spec, ip = pod["spec"], _ipv4(ip_of(pod))
        if spec.get("hostNetwork"):  # on Kubernetes, it has no address of its own to select
            return cls(ip)
        ports = frozenset(
            (NamedPort(port["name"], port.get("protocol", "TCP")), port["containerPort"])
            for container in (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ())))
            for port in container.get("ports", ())
            if "name" in port
        )
        return cls(ip, namespace_of(pod), labels_of(pod), ports)


#: covey's DNS server, with the label and the ports of kubeadm's CoreDNS pods.
DNS = Host(
    DNS_IP,
    "kube-system",
    {"k8s-app": "kube-dns"},
    frozenset({(NamedPort("dns", "UDP"), 53), (NamedPort("dns-tcp", "TCP"), 53)}),
)


def _ipv4(text: str) -> str:
    """A client may write any status, and nothing but an address may reach the kernel."""
    try:
        return str(IPv4Address(text))
    except ValueError:
        return ""
