"""`covey fault power-off` and `cluster.faults.power_off`."""

from covey.faults.command import Duration, Injector, Namespace, Pods, fault_kind
from covey.faults.fault import Fault
from covey.faults.power_off.planner import PowerOffFault


@fault_kind(PowerOffFault, enforcer="covey.faults.power_off.enforcer:PowerOffEnforcer")
async def power_off(
    injector: Injector, pods: Pods, *, duration: Duration = None, namespace: Namespace = None
) -> Fault:
    """Cut A's power, until healed.

    Its peers hear nothing. Under --disk-faults, its claims lose what was not synced.
    """
    _, found = await injector.find_pods(pods, namespace)
    return await injector.create(PowerOffFault.spec(found), duration)
