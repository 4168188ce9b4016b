"""Explains a DaemonSet, and the nodes on which it runs no pod."""

from dataclasses import replace

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, name_of
from covey.api.resources import NODES
from covey.ops.names import join_names
from covey.ops.why.pods import scheduling_blockers
from covey.ops.why.reason import Reason
from covey.ops.why.workloads import explain_workload

_NODES_SHOWN = 5


def explain_daemon_set(obj: Obj, state: ClusterState) -> Reason:
    from covey.controllers.daemonset.nodes import placement_of

    reason, nodes = explain_workload(obj, state), state.all(NODES)
    wanted, _ = placement_of(obj, nodes)
    matching, _ = placement_of(obj, [{**node, "spec": {}} for node in nodes])  # as if none had a taint
    causes = list(reason.causes)
    if unmatched := [name_of(node) for node in nodes if name_of(node) not in matching]:
        advice = "" if matching else "label a node to match (`kubectl label node`), or relax the selector"
        causes.append(Reason(f"its node selector or affinity leaves out {join_names(unmatched)}", advice))
    if tainted := [node for node in nodes if name_of(node) in matching - wanted]:
        blockers = [blocker for node in tainted[:_NODES_SHOWN] for blocker in scheduling_blockers(node)]
        causes.append(
            Reason(f"taints keep it off {join_names(list(map(name_of, tainted)))}", causes=blockers)
        )
    return replace(reason, causes=causes)
