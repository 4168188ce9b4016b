"""What a name means, by the Kubernetes DNS specification. Reads the informers; keeps nothing itself."""

import socket
import struct
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import NamedTuple

from covey.api.endpointslices import by_address, by_service, endpoints_of, ready_endpoints, service_of
from covey.api.names import CLUSTER_DOMAIN, DNS_IP, POD_CIDR, SERVICE_CIDR
from covey.api.objects import Key, Obj, dig, key_of
from covey.api.services import Port, is_headless, read_ports
from covey.dns.codec import Code, Name, Reply, Type, encode_name, is_legal, record
from covey.reconcile.informers import Informer

DOMAIN: Name = tuple(CLUSTER_DOMAIN.split("."))
_SERVER: Name = ("ns", "dns", *DOMAIN)
_KUBE_DNS = Key("kube-system", "kube-dns")  # configurations name it, as nginx's `resolver` does
_SOA = (
    encode_name(_SERVER) + encode_name(("hostmaster", *DOMAIN)) + struct.pack("!5I", 1, 7200, 1800, 86400, 0)
)
_MAX_ALIASES = 8


def _reverse_zone(cidr: str) -> Name:
    network = ip_network(cidr)
    return (*reversed(str(network.network_address).split(".")[: network.prefixlen // 8]), "in-addr", "arpa")


_ZONES = (DOMAIN, _reverse_zone(POD_CIDR), _reverse_zone(SERVICE_CIDR))


class Host(NamedTuple):
    name: Name
    address: str
    ports: tuple[Port, ...] = ()


@dataclass(slots=True)
class Entry:
    """Everything under one name that exists."""

    hosts: list[Host] = field(default_factory=list)
    alias: Name | None = None
    others: list[tuple[Type, bytes]] = field(default_factory=list)


class Resolution(NamedTuple):
    reply: Reply
    #: A name that only the host's resolver knows. Its records follow `aliases`.
    outside: Name | None = None
    #: How many of the answers are CNAMEs, which stay in front when the rest are reordered.
    aliases: int = 0


def _label(endpoint: Obj) -> str:
    return endpoint.get("hostname") or endpoint["addresses"][0].replace(".", "-").replace(":", "-")  # type: ignore[no-any-return]


def _by_label(slice_: Obj) -> Iterable[Hashable]:
    service = service_of(slice_)
    return [(service, _label(endpoint)) for endpoint in endpoints_of(slice_)]


def _by_cluster_ip(service: Obj) -> Iterable[Hashable]:
    return () if is_headless(service) else (dig(service, "spec", "clusterIP"),)


def _name_of(service: Key) -> Name:
    return (service.name, service.namespace, "svc", *DOMAIN)


def _ready(slice_: Obj) -> Iterator[Obj]:
    if slice_["addressType"] != "FQDN":
        yield from ready_endpoints(slice_)


def _packed(address: str) -> bytes | None:
    with suppress(OSError, ValueError):
        return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    return None


def _address_of(reverse: Name) -> str:
    if reverse[-2:] == ("in-addr", "arpa") and len(reverse) == 6:
        return ".".join(reverse[3::-1])
    if reverse[-2:] == ("ip6", "arpa") and len(reverse) == 34:
        with suppress(ValueError):
            return socket.inet_ntop(socket.AF_INET6, bytes.fromhex("".join(reverse[31::-1])))
    return ""


class Zone:
    def __init__(self, namespaces: Informer, services: Informer, slices: Informer) -> None:
        self._namespaces = namespaces
        self._services = services
        self._slices = slices

    def resolve(self, name: Name, type_: int) -> Resolution:
        aliases: list[bytes] = []
        while len(aliases) < _MAX_ALIASES:
            owner = name if aliases else None
            zone = next((zone for zone in _ZONES if name[-len(zone) :] == zone), None)
            entry = self._forward(name[: -len(DOMAIN)]) if zone == DOMAIN else self._reverse(name, zone)
            negative = [record(zone or (), Type.SOA, _SOA)]
            if entry is None:
                return Resolution(
                    Reply(Code.NXDOMAIN, aliases, negative), None if zone else name, len(aliases)
                )
            if entry.alias is None:
                answers, additional = _records(entry, owner, type_)
                reply = Reply(Code.NOERROR, aliases + answers, () if answers else negative, additional)
                # Reverse names keep their order, so they all count as fixed.
                return Resolution(reply, None, len(reply.answers if type_ == Type.PTR else aliases))
            aliases.append(record(owner, Type.CNAME, encode_name(entry.alias)))
            if type_ == Type.CNAME:
                return Resolution(Reply(Code.NOERROR, aliases), None, 1)
            name = entry.alias
        return Resolution(Reply(Code.SERVFAIL))

    def _forward(self, name: Name) -> Entry | None:
        match name:
            case (*prefix, service, namespace, "svc"):
                return self._under_service(Key(namespace, service), prefix)
            case (dashed, namespace, "pod") if self._namespaces.get(Key("", namespace)):
                address = dashed.replace("-", "." if dashed.count("-") == 3 and "--" not in dashed else ":")
                return Entry([Host(name, address)]) if _packed(address) else None
            case (namespace, "svc" | "pod") if self._namespaces.get(Key("", namespace)):
                return Entry()
            case ():
                return Entry(others=[(Type.SOA, _SOA), (Type.NS, encode_name(_SERVER))])
            case ("svc" | "pod" | "dns",):
                return Entry()
            case ("ns", "dns"):
                return Entry([Host(_SERVER, DNS_IP)])
            case ("dns-version",):
                return Entry(others=[(Type.TXT, b"\x051.1.0")])
        return None

    def _under_service(self, key: Key, prefix: list[str]) -> Entry | None:
        service = self._services.get(key)
        if service is None:
            return Entry([Host(_name_of(key), DNS_IP)]) if key == _KUBE_DNS and not prefix else None
        if service["spec"].get("type") == "ExternalName":
            return None if prefix else _external(service["spec"].get("externalName", ""))
        match prefix:
            case []:
                hosts = self._hosts(service)
            case [label]:
                hosts = self._listed(key, self._slices.find(_by_label, (key, label)), label)
            case [port_name, protocol]:
                hosts = [
                    host._replace(ports=(port,))
                    for host in self._hosts(service)
                    for port in host.ports
                    if port.name and (f"_{port.name}", f"_{port.protocol.lower()}") == (port_name, protocol)
                ]
            case _:
                hosts = []
        return Entry(hosts) if hosts else None

    def _hosts(self, service: Obj) -> list[Host]:
        key, spec = key_of(service), service["spec"]
        if is_headless(service):
            return self._listed(key, self._slices.find(by_service, key))
        return [Host(_name_of(key), spec["clusterIP"], read_ports(spec))] if spec.get("clusterIP") else []

    @staticmethod
    def _listed(service: Key, slices: list[Obj], label: str | None = None) -> list[Host]:
        name, hosts = _name_of(service), []
        for slice_ in slices:
            ports = read_ports(slice_)
            wanted = (e for e in _ready(slice_) if label is None or _label(e) == label)
            hosts += [Host((_label(e), *name), e["addresses"][0], ports) for e in wanted]
        return hosts

    def _reverse(self, name: Name, zone: Name | None) -> Entry | None:
        """A Service's own name; then pods' stable names; then the names made from their addresses."""
        address = _address_of(name)
        if not address:
            return Entry() if zone and len(name) < 6 else None
        ranked = {(0, _name_of(key_of(service))) for service in self._services.find(_by_cluster_ip, address)}
        if address == DNS_IP:
            ranked.add((0, _name_of(_KUBE_DNS)))
        for slice_ in self._slices.find(by_address, address):
            if self._services.get(service := service_of(slice_)):
                listed = (e for e in _ready(slice_) if e["addresses"][0] == address)
                ranked |= {(1 if e.get("hostname") else 2, (_label(e), *_name_of(service))) for e in listed}
        return Entry(others=[(Type.PTR, encode_name(n)) for _, n in sorted(ranked)]) if ranked else None


def _external(target: str) -> Entry | None:
    alias = tuple(target.lower().removesuffix(".").split("."))
    return Entry(alias=alias) if is_legal(alias) else None


def _records(entry: Entry, owner: Name | None, type_: int) -> tuple[list[bytes], list[bytes]]:
    """The answer and the additional section, each without repeats."""
    if type_ == Type.SRV:
        targets = dict.fromkeys((port.number, host.name) for host in entry.hosts for port in host.ports)
        weight = max(1, 100 // max(1, len(targets)))
        datas = (struct.pack("!HHH", 0, weight, port) + encode_name(name) for port, name in targets)
        glue = _addresses(((host.name, host.address) for host in entry.hosts if host.ports), Type.ANY)
        return [record(owner, Type.SRV, data) for data in datas], glue
    others = [record(owner, kind, data) for kind, data in entry.others if type_ in (kind, Type.ANY)]
    return others + _addresses(((owner, host.address) for host in entry.hosts), type_), []


def _addresses(named: Iterable[tuple[Name | None, str]], type_: int) -> list[bytes]:
    records = []
    for owner, address in dict.fromkeys(named):
        kind = Type.AAAA if ":" in address else Type.A
        if type_ in (kind, Type.ANY) and (data := _packed(address)):
            records.append(record(owner, kind, data))
    return records
