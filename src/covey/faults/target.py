"""What a fault is aimed at."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key, Obj, labels_of, name_of, namespace_of, uid_of
from covey.api.pods import node_of
from covey.api.resources import NODES, PODS
from covey.api.selectors import Selector
from covey.api.well_known import API_IP, COMMAND_IP, DNS_IP

#: The sides of a partition or link that are not pods, and their addresses.
ENDPOINTS = {"@api": API_IP, "@dns": DNS_IP, "@outside": COMMAND_IP}


class PodFilter(Protocol):
    """A hashable rule that picks pods by nothing but their identity, labels and node."""

    def matches(self, pod: Obj, node: Obj | None) -> bool: ...


@dataclass(frozen=True)
class Target:
    """A side: a pod's name, a list of names, a selector over pod and node labels, or one of ENDPOINTS.

    A name covers the pod's replacements too.
    """

    namespace: str
    pod: str = ""
    selector: str = ""
    names: tuple[str, ...] = ()
    endpoint: str = ""

    @classmethod
    def read(cls, stored: Obj) -> "Target":
        texts = {field: str(value) for field, value in stored.items() if field != "names"}
        target = cls(**texts, names=tuple(map(str, stored.get("names", ()))))
        Selector.parse(target.selector)  # raises for a malformed one
        if target.endpoint and target.endpoint not in ENDPOINTS:
            raise ValueError(target.endpoint)
        return target

    def stored(self) -> Obj:
        if self.endpoint:
            return {"namespace": "", "endpoint": self.endpoint}
        if self.names:
            return {"namespace": self.namespace, "names": list(self.names)}
        return {"namespace": self.namespace, "pod": self.pod, "selector": self.selector}

    def __str__(self) -> str:
        text = self.endpoint or self.pod or ",".join(self.names) or self.selector
        return text if self.namespace in ("", "default") else f"{text} (in {self.namespace})"

    def matches(self, pod: Obj, node: Obj | None) -> bool:
        if self.endpoint or self.namespace not in ("", namespace_of(pod)):
            return False
        if self._names:
            return name_of(pod) in self._names
        return self._selector.matches(pod_and_node_labels(pod, node))

    def pods(self, state: ClusterState) -> list[Obj]:
        return [pod for pod in state.all(PODS) if self.matches(pod, node_under(pod, state))]

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset([self.pod] if self.pod else self.names)

    @cached_property
    def _selector(self) -> Selector:
        return Selector.parse(self.selector)


@dataclass(frozen=True, slots=True)
class WithUid:
    """Particular pods, and not their replacements."""

    uids: frozenset[str]

    def matches(self, pod: Obj, node: Obj | None) -> bool:
        return uid_of(pod) in self.uids


@dataclass(frozen=True, slots=True)
class OnNode:
    name: str

    def matches(self, pod: Obj, node: Obj | None) -> bool:
        return bool(self.name) and node_of(pod) == self.name


def node_under(pod: Obj, state: ClusterState) -> Obj | None:
    return state.get(NODES, Key("", node_of(pod)))


def pod_and_node_labels(pod: Obj, node: Obj | None) -> Mapping[str, str]:
    return {**(labels_of(node) if node else {}), **labels_of(pod)}
