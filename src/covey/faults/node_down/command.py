"""`covey fault node-down` and `cluster.faults.node_down`."""

from typing import Annotated

from covey.faults.command import Argument, Injector, fault_kind
from covey.faults.node_down.planner import NodeDownFault


@fault_kind(NodeDownFault, enforcer=None)
async def node_down(injector: Injector, node: Annotated[str, Argument("node")]) -> str:
    """Kill a node's processes and keep it NotReady, until healed. Its pods are replaced."""
    return str(await injector.create(NodeDownFault.spec(await injector.find_node(node))))
