"""Tells the kubelet which nodes have no power."""

from collections.abc import Sequence

from covey.faults.enforcer import Enforcer
from covey.faults.node_down.planner import NodeDownFault
from covey.faults.pod_index import PodIndex


class NodeDownEnforcer(Enforcer[NodeDownFault]):
    async def sync(self, faults: Sequence[NodeDownFault], index: PodIndex) -> None:
        await self.host.processes.set_nodes_off(frozenset(fault.node for fault in faults))
