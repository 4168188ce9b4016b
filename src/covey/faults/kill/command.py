"""`covey fault kill` and `cluster.faults.kill`."""

from covey.faults.command import Injector, Namespace, Pods, fault_kind
from covey.faults.fault import Fault
from covey.faults.kill.planner import KillFault, exits_reported


@fault_kind(KillFault, enforcer="covey.faults.kill.enforcer:KillEnforcer")
async def kill(injector: Injector, pods: Pods, *, namespace: Namespace = None) -> Fault:
    """Kill A's processes at once. They restart as their pod's policy says."""
    _, found = await injector.find_pods(pods, namespace)
    # A kill does not last, so each has an object of its own, which is deleted once it is applied.
    fault = await injector.create(KillFault.spec(found))
    await injector.delete(fault.obj)
    await injector.wait_for_pods(lambda state: exits_reported(found, state))
    return fault
