"""`covey fault clock` and `cluster.faults.clock`."""

from typing import Annotated

from covey.faults.clock.planner import ClockFault, read_offset
from covey.faults.command import Duration, Injector, Namespace, Option, Pods, fault_kind
from covey.faults.fault import Fault

_Offset = Annotated[float | str, Option(("--offset",), "How far to move it: 1h, -30s, 250ms.", "TIME")]


@fault_kind(ClockFault, enforcer="covey.faults.clock.enforcer:ClockEnforcer")
async def clock(
    injector: Injector, pods: Pods, *, offset: _Offset, duration: Duration = None, namespace: Namespace = None
) -> Fault:
    """Move A's wall clock, until healed. Needs --clock-faults."""
    seconds = read_offset(offset)
    target, _ = await injector.find_pods(pods, namespace)
    return await injector.create(ClockFault.spec(target, seconds), duration)
