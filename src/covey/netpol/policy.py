"""Reads a NetworkPolicy into typed values.

An older covey stored policies without validating them. A part that makes no sense matches nothing.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from covey.api.objects import Key, Obj, key_of, namespace_of
from covey.api.selectors import Selector
from covey.api.well_known import DNS_IP, POD_CIDR
from covey.netpol.hosts import Host, NamedPort

PROTOCOLS = ("TCP", "UDP", "SCTP")
_MAX_PORT = 65535
_DNS = int(IPv4Address(DNS_IP))
#: On Kubernetes, a policy sees the address of a DNS pod, never the cluster IP. No pod gets this one.
_DNS_AS_A_POD = int(IPv4Network(POD_CIDR)[1])

#: The first and the last of some ports or addresses.
Range = tuple[int, int]
#: Each namespace's labels.
Namespaces = Mapping[str, Mapping[str, str]]


class PodSet(NamedTuple):
    """The pods that `pods` selects, in one namespace or else in those that `namespaces` selects."""

    namespace: str
    namespaces: Selector
    pods: Selector

    def contains(self, host: Host, namespaces: Namespaces) -> bool:
        return (
            bool(host.namespace)
            and self.namespace in ("", host.namespace)
            and self.pods.matches(host.labels)
            and self.namespaces.matches(namespaces.get(host.namespace, {}))
        )


@dataclass(frozen=True, slots=True)
class Rule:
    """Allows a connection that matches one of its peers and one of its ports."""

    any_peer: bool
    pods: tuple[PodSet, ...]
    addresses: tuple[Range, ...]
    any_port: bool
    #: By protocol.
    ports: Mapping[str, tuple[Range, ...]]
    named_ports: tuple[NamedPort, ...]


@dataclass(frozen=True, slots=True)
class Policy:
    key: Key
    subjects: PodSet
    #: By direction, "Ingress" or "Egress". The policy isolates its pods in each direction that is listed.
    rules: Mapping[str, tuple[Rule, ...]]


def read_policy(obj: Obj) -> Policy:
    spec, namespace = obj.get("spec") or {}, namespace_of(obj)
    try:
        subjects = PodSet(namespace, Selector(), Selector.from_spec(spec.get("podSelector") or {}))
    except (KeyError, ValueError):
        return Policy(key_of(obj), PodSet(namespace, Selector(), Selector()), {})
    types = spec.get("policyTypes") or (("Ingress", "Egress") if spec.get("egress") else ("Ingress",))
    rules = {
        direction: tuple(
            _read_rule(namespace, rule.get(peers) or [], rule.get("ports") or [])
            for rule in spec.get(direction.lower()) or ()
        )
        for direction, peers in (("Egress", "to"), ("Ingress", "from"))
        if direction in types
    }
    return Policy(key_of(obj), subjects, rules)


def _read_rule(namespace: str, peers: list[Obj], ports: list[Obj]) -> Rule:
    pods: list[PodSet] = []
    addresses: list[Range] = []
    for peer in peers:
        with suppress(KeyError, ValueError):  # an IPv6 block too
            if "ipBlock" in peer:
                addresses += _read_block(peer["ipBlock"])
            elif peer:
                selectors = (
                    Selector.from_spec(peer.get(f, {})) for f in ("namespaceSelector", "podSelector")
                )
                pods.append(PodSet("" if "namespaceSelector" in peer else namespace, *selectors))
    numbered: dict[str, list[Range]] = {}
    named = []
    for port in ports:
        if (protocol := port.get("protocol", "TCP")) not in PROTOCOLS:
            continue
        first = port.get("port", 0)
        last: int = port.get("endPort") or (first if "port" in port else _MAX_PORT)
        if isinstance(first, str):
            named.append(NamedPort(first, protocol))
        elif 0 <= first <= last <= _MAX_PORT:
            numbered.setdefault(protocol, []).append((first, last))
    merged = {protocol: _merge(ranges) for protocol, ranges in numbered.items()}
    return Rule(not peers, tuple(pods), _merge(addresses), not ports, merged, tuple(named))


def _read_block(block: Obj) -> list[Range]:
    whole, holes = _read_cidr(block["cidr"]), list(map(_read_cidr, block.get("except") or ()))
    ranges = list(_subtract(whole, _merge([*holes, (_DNS, _DNS)])))
    return [*ranges, (_DNS, _DNS)] if covers(ranges, _DNS_AS_A_POD) else ranges


def _read_cidr(text: str) -> Range:
    network = IPv4Network(text, strict=False)
    return int(network.network_address), int(network.broadcast_address)


def covers(ranges: Iterable[Range], number: int) -> bool:
    return any(first <= number <= last for first, last in ranges)


def _merge(ranges: Iterable[Range]) -> tuple[Range, ...]:
    """Sorts ranges, and joins those that overlap or touch."""
    merged: list[Range] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return tuple(merged)


def _subtract(whole: Range, sorted_holes: Iterable[Range]) -> Iterator[Range]:
    first, last = whole
    for start, end in sorted_holes:
        if first <= min(start - 1, last):
            yield first, min(start - 1, last)
        first = max(first, end + 1)
    if first <= last:
        yield first, last
