"""The list of controllers that an embedded cluster runs, like kube-controller-manager's descriptors."""

from pkgutil import resolve_name

from covey.api.resources import (
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    DISAGGREGATED_SETS,
    LEADER_WORKER_SETS,
    PDBS,
    REPLICA_SETS,
    Resource,
)
from covey.embedded.on_demand import OnDemand
from covey.reconcile.context import Component, Context

#: Each controller's class, in start order, and the keyword arguments that it takes after the `Context`.
#: A controller can ask for any keyword argument of `create_controllers`. One that names a resource instead
#: is not even imported until the first such object exists.
CONTROLLERS: dict[str, tuple[str, ...] | Resource] = {
    "covey.controllers.statefulset.controller.StatefulSetController": (),
    "covey.controllers.leaderworkerset.controller.LeaderWorkerSetController": LEADER_WORKER_SETS,
    "covey.controllers.statefulset.burst_gate_controller.BurstGateController": (),
    "covey.controllers.deployment.controller.DeploymentController": DEPLOYMENTS,
    "covey.controllers.replicaset.controller.ReplicaSetController": REPLICA_SETS,
    "covey.controllers.job.controller.JobController": (),
    "covey.controllers.daemonset.controller.DaemonSetController": DAEMON_SETS,
    "covey.controllers.cronjob.controller.CronJobController": CRON_JOBS,
    "covey.controllers.disaggregatedset.controller.DisaggregatedSetController": DISAGGREGATED_SETS,
    "covey.scheduler.scheduler.Scheduler": (),
    "covey.controllers.persistentvolumeclaim.controller.PersistentVolumeClaimController": ("zonal_claims",),
    "covey.controllers.disruption.controller.DisruptionController": PDBS,
    "covey.controllers.garbage_collector.controller.GarbageCollector": (),
    "covey.controllers.node_lifecycle.controller.NodeLifecycleController": (),
    "covey.controllers.namespace.controller.NamespaceController": (),
    "covey.controllers.event_expiry.controller.EventExpiryController": (),
    "covey.controllers.serviceaccount.controller.ServiceAccountController": ("ca_pem",),
    "covey.controllers.load_balancer.controller.LoadBalancerController": ("address",),
    "covey.controllers.endpoints.controller.EndpointsController": (),
}


def create_controllers(
    context: Context, *, ca_pem: str, address: str, zonal_claims: bool = False
) -> list[Component]:
    """Construct every listed controller. `address` is where node ports listen on the host."""
    offered = {"ca_pem": ca_pem, "address": address, "zonal_claims": zonal_claims}
    return [
        OnDemand(context, needs, path)
        if isinstance(needs, Resource)
        else resolve_name(path)(context, **{key: offered[key] for key in needs})
        for path, needs in CONTROLLERS.items()
    ]
