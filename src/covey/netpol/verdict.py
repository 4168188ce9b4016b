"""Judges one connection by the policies, for `covey route` and `covey why`."""

from dataclasses import dataclass
from ipaddress import IPv4Address

from covey.api.cluster_state import ClusterState
from covey.api.kinds.networkpolicy.enforcement import MARKED_NAMESPACE, NOT_ENFORCED
from covey.api.objects import Key, annotations_of, labels_of, name_of
from covey.api.resources import NAMESPACES, NETWORK_POLICIES
from covey.netpol.hosts import NODE_ADDRESSES, Host
from covey.netpol.policy import Rule, covers, read_policy


@dataclass(frozen=True, slots=True)
class Denial:
    direction: str
    #: Every policy that isolates the pod in that direction. None of them allows the connection.
    policies: tuple[Key, ...]

    def __str__(self) -> str:
        kind = "NetworkPolicy" if len(self.policies) == 1 else "NetworkPolicies"
        return f"the {self.direction.lower()} rules of {kind} {', '.join(map(str, self.policies))}"


def is_enforced(state: ClusterState) -> bool:
    system = state.get(NAMESPACES, MARKED_NAMESPACE)
    return system is None or NOT_ENFORCED not in annotations_of(system)


class PolicyEvaluator:
    def __init__(self, state: ClusterState) -> None:
        """`state` holds the policies and the namespaces."""
        self._policies = list(map(read_policy, state.all(NETWORK_POLICIES))) if is_enforced(state) else []
        self._namespaces = {name_of(each): labels_of(each) for each in state.all(NAMESPACES)}

    def isolating(self, host: Host, direction: str) -> dict[Key, tuple[Rule, ...]]:
        """The policies that isolate a pod in one direction, with their rules."""
        return {
            policy.key: policy.rules[direction]
            for policy in self._policies
            if direction in policy.rules and policy.subjects.contains(host, self._namespaces)
        }

    def denial(self, source: Host, destination: Host, protocol: str, port: int) -> Denial | None:
        """A connection needs the consent of both ends, unless it is a pod's to itself or one is the node."""
        ends = source.ip, destination.ip
        if (source.ip and source.ip == destination.ip) or any(ip in NODE_ADDRESSES for ip in ends):
            return None
        for direction, subject, peer in (("Egress", source, destination), ("Ingress", destination, source)):
            policies = self.isolating(subject, direction)
            if policies and not any(
                self._has_peer(rule, peer) and _has_port(rule, destination, protocol, port)
                for rules in policies.values()
                for rule in rules
            ):
                return Denial(direction, tuple(policies))
        return None

    def _has_peer(self, rule: Rule, peer: Host) -> bool:
        return (
            rule.any_peer
            or any(pods.contains(peer, self._namespaces) for pods in rule.pods)
            or (bool(peer.ip) and covers(rule.addresses, int(IPv4Address(peer.ip))))
        )


def _has_port(rule: Rule, destination: Host, protocol: str, port: int) -> bool:
    return (
        rule.any_port
        or covers(rule.ports.get(protocol, ()), port)
        or any(name.protocol == protocol and (name, port) in destination.ports for name in rule.named_ports)
    )
