"""Explains why a DisaggregatedSet is not ready."""

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, is_terminating, namespace_of
from covey.api.resources import LEADER_WORKER_SETS, ROLE_SCALERS, SERVICES
from covey.controllers.common.sets.lister import StaticLister
from covey.controllers.common.sets.steps import Wait
from covey.controllers.disaggregatedset.planner import steps_of
from covey.controllers.disaggregatedset.spec import DisaggregatedSet, View
from covey.ops.names import display_name
from covey.ops.readiness import readiness
from covey.ops.why.reason import Reason, warnings_about
from covey.ops.why.workloads import explain_workload

_SETS_SHOWN = 4


def explain_disaggregated_set(obj: Obj, state: ClusterState) -> Reason:
    if is_terminating(obj):
        return explain_workload(obj, state)
    kinds, result = (LEADER_WORKER_SETS, ROLE_SCALERS, SERVICES), readiness(obj, state)
    lister = StaticLister(each for kind in kinds for each in state.all(kind, namespace_of(obj)))
    steps = list(steps_of(View(obj, DisaggregatedSet.read(obj), lister)))
    # Each slice may wait. What only the user can fix comes first.
    waits = sorted((step for step in steps if isinstance(step, Wait)), key=lambda wait: not wait.remedy)
    causes = [Reason(wait.message, wait.remedy) for wait in waits[:_SETS_SHOWN]]
    if len(waits) > len(causes):
        causes.append(Reason(f"{len(waits) - len(causes)} more waits are not shown"))
    refusals = (e for e in warnings_about(obj, state) if e.get("reason") in ("FailedCreate", "FailedUpdate"))
    # A refusal matters for as long as the controller still has a write to make.
    if len(steps) > len(waits) and (event := next(refusals, None)):
        causes.append(Reason(event.get("message", "")))
    explained = ((readiness(lws, state), explain_workload(lws, state)) for lws in state.children(obj))
    troubled = [reason for own, reason in explained if not own.ready or reason.causes]
    causes += troubled[:_SETS_SHOWN]
    if omitted := troubled[_SETS_SHOWN:]:
        causes.append(Reason(f"{len(omitted)} more LeaderWorkerSets are not shown"))
    return Reason(
        f"{display_name(obj)} is {'ready' if result.ready else 'not ready'}: {result.summary}", causes=causes
    )
