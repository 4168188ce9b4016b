"""`covey fault pause` and `cluster.faults.pause`."""

from covey.faults.command import Duration, Injector, Namespace, Pods, fault_kind
from covey.faults.fault import Fault
from covey.faults.pause.planner import PauseFault


@fault_kind(PauseFault, enforcer="covey.faults.pause.enforcer:PauseEnforcer")
async def pause(
    injector: Injector, pods: Pods, *, duration: Duration = None, namespace: Namespace = None
) -> Fault:
    """Freeze A's processes, until healed."""
    _, found = await injector.find_pods(pods, namespace)
    return await injector.create(PauseFault.spec(found), duration)
