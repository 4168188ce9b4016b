"""Resolves names from the informers by the Kubernetes DNS specification, like CoreDNS's `kubernetes`."""

import socket
import struct
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import NamedTuple

from covey.api.endpointslices import by_address, by_service, endpoints_of, ready_endpoints, service_of
from covey.api.objects import Key, Obj, dig, key_of
from covey.api.services import Port, is_headless, read_ports
from covey.api.well_known import CLUSTER_DOMAIN, DNS_IP, POD_CIDR, SERVICE_CIDR
from covey.dns.codec import Name, Rcode, Reply, Type, encode_name, is_legal, record
from covey.reconcile.informers import Informer

DOMAIN: Name = tuple(CLUSTER_DOMAIN.split("."))
_SERVER: Name = ("ns", "dns", *DOMAIN)
_KUBE_DNS = Key("kube-system", "kube-dns")  # configurations name it, as nginx's `resolver` does
_SOA_NAMES = encode_name(_SERVER) + encode_name(("hostmaster", *DOMAIN))
_MAX_CNAMES = 8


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
    """The records of one name. A name with an empty entry exists, so it gets NOERROR and not NXDOMAIN."""

    hosts: list[Host] = field(default_factory=list)
    cname: Name | None = None
    others: list[tuple[Type, bytes]] = field(default_factory=list)


class Resolution(NamedTuple):
    reply: Reply
    #: A name that only the host's resolver knows. Its records follow those of `reply`.
    outside: Name | None = None
    #: How many answers keep their place when the rest are rotated: the CNAMEs, or all answers to a PTR query.
    fixed: int = 0


def _endpoint_hostname(endpoint: Obj) -> str:
    return endpoint.get("hostname") or endpoint["addresses"][0].replace(".", "-").replace(":", "-")  # type: ignore[no-any-return]


def _by_hostname(slice_: Obj) -> Iterable[Hashable]:
    service = service_of(slice_)
    return [(service, _endpoint_hostname(endpoint)) for endpoint in endpoints_of(slice_)]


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
    def __init__(self, namespaces: Informer, services: Informer, slices: Informer, *, ttl: int) -> None:
        self._ttl = ttl
        self._soa = _SOA_NAMES + struct.pack("!5I", 1, 7200, 1800, 86400, ttl)  # the last is the negative TTL
        self._namespaces = namespaces
        self._services = services
        self._slices = slices

    def resolve(self, name: Name, type_: int) -> Resolution:
        cnames: list[bytes] = []
        while len(cnames) < _MAX_CNAMES:
            owner = name if cnames else None
            zone = next((zone for zone in _ZONES if name[-len(zone) :] == zone), None)
            entry = self._lookup(name[: -len(DOMAIN)]) if zone == DOMAIN else self._lookup_reverse(name, zone)
            negative = [record(zone or (), Type.SOA, self._soa, self._ttl)]
            if entry is None:
                return Resolution(
                    Reply(Rcode.NXDOMAIN, cnames, negative), None if zone else name, len(cnames)
                )
            if entry.cname is None:
                answers, additional = _records(entry, owner, type_, self._ttl)
                reply = Reply(Rcode.NOERROR, cnames + answers, () if answers else negative, additional)
                return Resolution(reply, None, len(reply.answers if type_ == Type.PTR else cnames))
            cnames.append(record(owner, Type.CNAME, encode_name(entry.cname), self._ttl))
            if type_ == Type.CNAME:
                return Resolution(Reply(Rcode.NOERROR, cnames), None, 1)
            name = entry.cname
        return Resolution(Reply(Rcode.SERVFAIL))

    def _lookup(self, name: Name) -> Entry | None:
        match name:
            case (*prefix, service, namespace, "svc"):
                return self._lookup_service(Key(namespace, service), prefix)
            case (dashed, namespace, "pod") if self._namespaces.get(Key("", namespace)):
                address = dashed.replace("-", "." if dashed.count("-") == 3 and "--" not in dashed else ":")
                return Entry([Host(name, address)]) if _packed(address) else None
            case (namespace, "svc" | "pod") if self._namespaces.get(Key("", namespace)):
                return Entry()
            case ():
                return Entry(others=[(Type.SOA, self._soa), (Type.NS, encode_name(_SERVER))])
            case ("svc" | "pod" | "dns",):
                return Entry()
            case ("ns", "dns"):
                return Entry([Host(_SERVER, DNS_IP)])
            case ("dns-version",):
                return Entry(others=[(Type.TXT, b"\x051.1.0")])
        return None

    def _lookup_service(self, key: Key, prefix: list[str]) -> Entry | None:
        service = self._services.get(key)
        if service is None:
            return Entry([Host(_name_of(key), DNS_IP)]) if key == _KUBE_DNS and not prefix else None
        if service["spec"].get("type") == "ExternalName":
            return None if prefix else _external_name(service["spec"].get("externalName", ""))
        match prefix:
            case []:
                hosts = self._hosts(service)
            case [hostname]:
                hosts = self._endpoint_hosts(key, self._slices.find(_by_hostname, (key, hostname)), hostname)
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
            return self._endpoint_hosts(key, self._slices.find(by_service, key))
        return [Host(_name_of(key), spec["clusterIP"], read_ports(spec))] if spec.get("clusterIP") else []

    @staticmethod
    def _endpoint_hosts(service: Key, slices: list[Obj], hostname: str | None = None) -> list[Host]:
        name, hosts = _name_of(service), []
        for slice_ in slices:
            ports = read_ports(slice_)
            wanted = (e for e in _ready(slice_) if hostname is None or _endpoint_hostname(e) == hostname)
            hosts += [Host((_endpoint_hostname(e), *name), e["addresses"][0], ports) for e in wanted]
        return hosts

    def _lookup_reverse(self, name: Name, zone: Name | None) -> Entry | None:
        """Lists a Service's name first, then pods' hostnames, then the names made from their addresses."""
        address = _address_of(name)
        if not address:
            return Entry() if zone and len(name) < 6 else None
        ranked = {(0, _name_of(key_of(service))) for service in self._services.find(_by_cluster_ip, address)}
        if address == DNS_IP:
            ranked.add((0, _name_of(_KUBE_DNS)))
        for slice_ in self._slices.find(by_address, address):
            if self._services.get(service := service_of(slice_)):
                listed = (e for e in _ready(slice_) if e["addresses"][0] == address)
                ranked |= {
                    (1 if e.get("hostname") else 2, (_endpoint_hostname(e), *_name_of(service)))
                    for e in listed
                }
        return Entry(others=[(Type.PTR, encode_name(n)) for _, n in sorted(ranked)]) if ranked else None


def _external_name(target: str) -> Entry | None:
    cname = tuple(target.lower().removesuffix(".").split("."))
    return Entry(cname=cname) if is_legal(cname) else None


def _records(entry: Entry, owner: Name | None, type_: int, ttl: int) -> tuple[list[bytes], list[bytes]]:
    """Returns the answer section and the additional section, each without repeats."""
    if type_ == Type.SRV:
        targets = dict.fromkeys((port.number, host.name) for host in entry.hosts for port in host.ports)
        weight = max(1, 100 // max(1, len(targets)))
        datas = (struct.pack("!HHH", 0, weight, port) + encode_name(name) for port, name in targets)
        glue = _addresses(((host.name, host.address) for host in entry.hosts if host.ports), Type.ANY, ttl)
        return [record(owner, Type.SRV, data, ttl) for data in datas], glue
    others = [record(owner, kind, data, ttl) for kind, data in entry.others if type_ in (kind, Type.ANY)]
    return others + _addresses(((owner, host.address) for host in entry.hosts), type_, ttl), []


def _addresses(named: Iterable[tuple[Name | None, str]], type_: int, ttl: int) -> list[bytes]:
    records = []
    for owner, address in dict.fromkeys(named):
        kind = Type.AAAA if ":" in address else Type.A
        if type_ in (kind, Type.ANY) and (data := _packed(address)):
            records.append(record(owner, kind, data, ttl))
    return records
