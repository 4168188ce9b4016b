"""`covey fault node-down` and `cluster.faults.node_down`."""

from typing import Annotated

from covey.api.objects import name_of
from covey.faults.command import Argument, Duration, Injector, fault_kind
from covey.faults.fault import Fault
from covey.faults.node_down.planner import NodeDownFault


@fault_kind(NodeDownFault, enforcer="covey.faults.node_down.enforcer:NodeDownEnforcer", simulated=True)
async def node_down(
    injector: Injector, node: Annotated[str, Argument("node")], *, duration: Duration = None
) -> Fault:
    """Power off a node and keep it NotReady, until healed. Its pods are replaced."""
    return await injector.create(NodeDownFault.spec(name_of(await injector.find_node(node))), duration)
