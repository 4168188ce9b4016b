"""Choose a pod's node."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from covey.api.names import SELECTED_NODE
from covey.api.objects import Key, Obj, annotations_of, dig, is_terminating
from covey.scheduler.cache import Ledger
from covey.scheduler.framework import best_node
from covey.scheduler.node_info import NodeRules
from covey.scheduler.plugins.inter_pod_affinity import FILTERS
from covey.scheduler.pod_info import Pod

CLAIM_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


@dataclass(frozen=True, slots=True)
class Refusal:
    message: str
    #: The reasons that pods coming or going could lift.
    passing: frozenset[str] = frozenset()


def place(pod: Pod, rules: NodeRules, claims: Mapping[str, Obj | None], ledger: Ledger) -> str | Refusal:
    """The name of the best node that fits. A pod goes back to its claim's node whenever it fits there."""
    if not ledger.nodes:
        return Refusal("no nodes available to schedule pods")
    none_of = f"0/{len(ledger.nodes)} nodes are available"
    for name, claim in claims.items():
        if claim is None or is_terminating(claim):
            state = "not found" if claim is None else "is being deleted"
            return Refusal(f'{none_of}: persistentvolumeclaim "{name}" {state}.')
    survey = ledger.survey(rules)
    nodes, reasons = survey.accepted, list[str]()
    if any(_is_taken(claim, Key(pod.namespace, name), ledger) for name, claim in claims.items()):
        nodes, reasons = [], [CLAIM_IN_USE] * len(nodes)
    for objections_of in FILTERS:
        if nodes and (objections := list(objections_of(pod, nodes, ledger, survey))):
            refused = dict(objections)
            reasons += [reason for _, reason in objections]
            nodes = [node for node in nodes if node.name not in refused]
    if not nodes:
        counted = sorted(f"{count} {why}" for why, count in Counter(survey.objections + reasons).items())
        return Refusal(f"{none_of}: {', '.join(counted)}.", frozenset(reasons))
    if homes := {annotations_of(claim).get(SELECTED_NODE) for claim in claims.values() if claim}:
        nodes = [node for node in nodes if node.name in homes] or nodes
    return best_node(pod, nodes, ledger, survey).name


def _is_taken(claim: Obj | None, key: Key, ledger: Ledger) -> bool:
    return key in ledger.claim_users and "ReadWriteOncePod" in dig(claim, "spec", "accessModes", default=())
