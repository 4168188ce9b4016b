"""Which nodes should run a DaemonSet's pod, and how a pod is tied to its node."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from covey.api.node_affinity import NodeAffinity
from covey.api.objects import Obj, dig, labels_of, name_of
from covey.api.pods import node_of
from covey.api.taints import Toleration, taints_of, untolerated

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class _Node(NamedTuple):
    name: str
    labels: Mapping[str, str]


class Placement(NamedTuple):
    """Upstream's `shouldRun` and `shouldContinueRunning`, as sets of node names."""

    wanted: frozenset[str]
    #: Also those nodes that keep a pod that they have, but get no new one.
    kept: frozenset[str]


def placement_of(daemon_set: Obj, nodes: Iterable[Obj]) -> Placement:
    spec = daemon_set["spec"]["template"]["spec"]
    affinity, tolerations = NodeAffinity.of(spec), tuple(map(Toleration.of, _tolerations(spec)))
    effects = {
        name_of(node): {taint.effect for taint in untolerated(taints_of(node), tolerations)}
        for node in nodes
        if spec.get("nodeName") in (None, name_of(node))
        and affinity.matches(_Node(name_of(node), labels_of(node)))
    }
    kept = frozenset(name for name, found in effects.items() if "NoExecute" not in found)
    return Placement(frozenset(name for name in kept if "NoSchedule" not in effects[name]), kept)


def pinned_to(spec: Obj, node: str) -> Obj:
    """The pod spec for one node. The scheduler still binds it, so the node must have room."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = spec.get("affinity", {})
    node_affinity = {**affinity.get("nodeAffinity", {}), _REQUIRED: {"nodeSelectorTerms": [term]}}
    return {
        **spec,
        "affinity": {**affinity, "nodeAffinity": node_affinity},
        "tolerations": _tolerations(spec),
    }


def target_node(pod: Obj) -> str:
    terms = dig(pod, "spec", "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms", default=())
    named = (
        field["values"][0]
        for term in terms
        for field in term.get("matchFields", ())
        if field["operator"] == "In"
    )
    return node_of(pod) or next(named, "")


def _tolerations(spec: Obj) -> list[Obj]:
    tolerated = _TOLERATED | ({"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {})
    added = [
        {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
        for name, effect in tolerated.items()
    ]
    replaced = set(map(Toleration.of, added))
    return [*(each for each in spec.get("tolerations", ()) if Toleration.of(each) not in replaced), *added]
