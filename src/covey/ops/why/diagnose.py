"""Chooses the explainer for an object by its kind."""

from dataclasses import replace

from covey.api import resources as kinds
from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj
from covey.ops.readiness import WORKLOADS
from covey.ops.why.budgets import blocked_evictions, explain_budget
from covey.ops.why.cron_jobs import explain_cron_job
from covey.ops.why.daemon_sets import explain_daemon_set
from covey.ops.why.disaggregated_sets import explain_disaggregated_set
from covey.ops.why.network_policies import explain_network_policy
from covey.ops.why.objects import explain_node, explain_other, explain_pvc
from covey.ops.why.pods import explain_pod, explain_pod_readiness
from covey.ops.why.reason import Reason
from covey.ops.why.services import explain_service
from covey.ops.why.volumes import explain_volume
from covey.ops.why.workloads import explain_workload

RESOURCES_TO_READ = (
    *WORKLOADS,
    kinds.ROLE_SCALERS,
    kinds.NODES,
    kinds.SERVICES,
    kinds.ENDPOINT_SLICES,
    kinds.PVCS,
    kinds.CONTROLLER_REVISIONS,
    kinds.EVENTS,
    kinds.FAULTS,
    kinds.NAMESPACES,
    kinds.NETWORK_POLICIES,
    kinds.PDBS,
)


def _explain_pod_and_budgets(pod: Obj, state: ClusterState) -> Reason:
    reason = explain_pod(pod, state)
    return replace(reason, causes=[*reason.causes, *blocked_evictions([pod], state)])


_EXPLAINERS = {
    **dict.fromkeys(WORKLOADS, explain_workload),
    kinds.DAEMON_SETS: explain_daemon_set,
    kinds.DISAGGREGATED_SETS: explain_disaggregated_set,
    kinds.CRON_JOBS: explain_cron_job,
    kinds.PODS: _explain_pod_and_budgets,
    kinds.PDBS: explain_budget,
    kinds.SERVICES: explain_service,
    kinds.NODES: explain_node,
    kinds.NETWORK_POLICIES: explain_network_policy,
    kinds.PVCS: explain_pvc,
    kinds.PVS: explain_volume,
}


def diagnose(resource: kinds.Resource, obj: Obj, state: ClusterState) -> Reason:
    if explainer := _EXPLAINERS.get(resource):
        return explainer(obj, state)
    return explain_other(resource, obj, state)


def diagnose_readiness(workload: Obj, state: ClusterState) -> Reason:
    """Explain only what keeps a workload from being ready."""
    explainers = {"Pod": explain_pod_readiness, kinds.DISAGGREGATED_SETS.kind: explain_disaggregated_set}
    return explainers.get(workload["kind"], explain_workload)(workload, state)
