"""The elements of the nftables sets that the rules refer to. A pod's change costs only its own sets."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address

from covey.api.selectors import Op
from covey.netpol.hosts import Host, NamedPort
from covey.netpol.policy import Namespaces, PodSet, Policy

#: The set that pairs each pod's address with itself.
HAIRPINS = "hairpins"

#: A set's name, and a key as the kernel holds it.
Element = tuple[str, bytes]
_Label = tuple[str, str] | None


class SetIndex:
    def __init__(self, policies: Iterable[Policy]) -> None:
        #: The name of the set of addresses for each distinct selector.
        self.pod_sets: dict[PodSet, str] = {}
        #: The name of the set of addresses and numbers for each port name.
        self.port_sets: dict[NamedPort, str] = {}
        for policy in policies:
            rules = [rule for rules in policy.rules.values() for rule in rules]
            for pods in (policy.subjects, *(pods for rule in rules for pods in rule.pods)):
                self.pod_sets.setdefault(pods, f"pods{len(self.pod_sets)}")
            for port in (port for rule in rules for port in rule.named_ports):
                self.port_sets.setdefault(port, f"ports{len(self.port_sets)}")
        self._candidates = _by_required_label(self.pod_sets)
        self._by_uid: dict[str, set[Element]] = {}
        self._holders: Counter[Element] = Counter()  # two pods can report one address
        self._changes: dict[Element, bool] = {}

    def update(self, uid: str, host: Host | None, namespaces: Namespaces) -> None:
        before = self._by_uid.pop(uid, set())
        after = set(self._elements_of(host, namespaces)) if host and host.ip else set()
        if after:
            self._by_uid[uid] = after
        for element in before ^ after:
            added = element in after
            self._holders[element] += 1 if added else -1
            if self._holders[element] == added and self._changes.pop(element, None) is None:
                self._changes[element] = added
            if not self._holders[element]:
                del self._holders[element]

    def take_changes(self) -> dict[Element, bool]:
        """The elements that came (True) or went (False) since the last call."""
        changes, self._changes = self._changes, {}
        return changes

    def _elements_of(self, host: Host, namespaces: Namespaces) -> Iterator[Element]:
        address = IPv4Address(host.ip).packed
        yield HAIRPINS, address * 2
        for namespace in ("", host.namespace):
            for label in (None, *host.labels.items()):
                for pods in self._candidates.get((namespace, label), ()):
                    if pods.contains(host, namespaces):
                        yield self.pod_sets[pods], address
        for port, number in host.ports:
            if port in self.port_sets:
                yield self.port_sets[port], struct.pack("!4sH2x", address, number)


def _by_required_label(pod_sets: Iterable[PodSet]) -> dict[tuple[str, _Label], list[PodSet]]:
    """Files each selector under labels of which a pod must have one, choosing those that others ask least."""
    choices = {
        pods: [[(r.key, value) for value in r.values] for r in pods.pods.requirements if r.op is Op.IN]
        for pods in pod_sets
    }
    demand = Counter(label for options in choices.values() for labels in options for label in labels)
    index: dict[tuple[str, _Label], list[PodSet]] = {}
    for pods, options in choices.items():
        rarest = min(options, key=lambda labels: sum(demand[label] for label in labels), default=[])
        for label in rarest or (None,):
            index.setdefault((pods.namespace, label), []).append(pods)
    return index
