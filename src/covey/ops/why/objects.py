"""Explains nodes, PersistentVolumeClaims, and the kinds that have no explainer of their own."""

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, dig, has_condition, is_terminating, name_of, namespace_of
from covey.api.pods import claim_names, node_of
from covey.api.resources import NAMESPACES, PODS, Resource
from covey.faults.planner import active_faults
from covey.faults.target import OnNode
from covey.ops.names import display_name
from covey.ops.why.budgets import blocked_evictions
from covey.ops.why.pods import explain_fault, scheduling_blockers
from covey.ops.why.reason import Reason, held_by_finalizers, warnings_about
from covey.ops.why.volumes import why_unbound
from covey.ops.why.workloads import explain_pods

_SAVE_THE_DATA = (
    "it goes once those pods have ended, and its data may go too: to keep that, first set its volume's "
    "persistentVolumeReclaimPolicy to Retain"
)


def explain_node(node: Obj, state: ClusterState) -> Reason:
    faults = (fault for fault in active_faults(state) if OnNode(name_of(node)) in fault.targets)
    pods = [pod for pod in state.all(PODS) if node_of(pod) == name_of(node)]
    return Reason(
        f"{display_name(node)} is {'ready' if has_condition(node, 'Ready') else 'not ready'}",
        causes=[*map(explain_fault, faults), *scheduling_blockers(node), *blocked_evictions(pods, state)],
    )


def explain_pvc(pvc: Obj, state: ClusterState) -> Reason:
    pods = state.all(PODS, namespace_of(pvc))
    users = ", ".join(name_of(pod) for pod in pods if name_of(pvc) in claim_names(pod))
    if is_terminating(pvc):
        causes = [Reason(f"it is in use by {users}", _SAVE_THE_DATA)] if users else held_by_finalizers(pvc)
        return Reason(f"{display_name(pvc)} is being deleted", causes=list(causes))
    phase = dig(pvc, "status", "phase", default="Pending")
    return Reason(
        f"{display_name(pvc)} is {phase}, and {f'in use by {users}' if users else 'no pod uses it'}",
        causes=list(why_unbound(pvc, state)),
    )


def explain_other(resource: Resource, obj: Obj, state: ClusterState) -> Reason:
    causes = [Reason(event.get("message", "")) for event in warnings_about(obj, state)[:1]]
    if is_terminating(obj):
        causes += held_by_finalizers(obj)
        if resource == NAMESPACES:
            blocking = (c for c in dig(obj, "status", "conditions", default=()) if c["status"] == "True")
            causes += [Reason(condition.get("message", condition["type"])) for condition in blocking]
            causes += explain_pods(state.all(PODS, name_of(obj)), state)
        return Reason(f"{display_name(obj)} is being deleted", causes=causes)
    verdict = "waits for nothing" if resource.acted_on else "is stored, but covey does not act on this kind"
    return Reason(f"{display_name(obj)} {verdict}", causes=causes)
