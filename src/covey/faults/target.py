"""The pods that a fault is aimed at."""

from dataclasses import dataclass

from covey.api.cluster_state import ClusterState
from covey.api.objects import Key, Obj, labels_of
from covey.api.pods import node_of
from covey.api.resources import NODES, PODS
from covey.api.selectors import Selector


@dataclass(frozen=True, slots=True)
class Target:
    """A pod's name, which covers its replacements too, or a selector over pod and node labels."""

    namespace: str
    pod: str = ""
    selector: str = ""

    @classmethod
    def read(cls, stored: Obj) -> "Target":
        target = cls(**{field: str(value) for field, value in stored.items()})
        Selector.parse(target.selector)  # raises for a malformed one
        return target

    def __str__(self) -> str:
        text = self.pod or self.selector
        return text if self.namespace in ("", "default") else f"{text} (in {self.namespace})"

    def pods(self, state: ClusterState) -> list[Obj]:
        if self.pod:
            pod = state.get(PODS, Key(self.namespace, self.pod))
            return [pod] if pod else []
        selector = Selector.parse(self.selector)
        pods = state.all(PODS, self.namespace)
        return [pod for pod in pods if selector.matches(pod_and_node_labels(pod, state))]


def pod_and_node_labels(pod: Obj, state: ClusterState) -> dict[str, str]:
    node = state.get(NODES, Key("", node_of(pod)))
    return {**(labels_of(node) if node else {}), **labels_of(pod)}
