"""Unplugs the pods of a node that is down, before the kubelet kills them."""

from collections.abc import Sequence

from covey.faults.enforcer import Enforcer
from covey.faults.node_down.planner import NodeDownFault
from covey.faults.pod_index import PodIndex


class NodeDownEnforcer(Enforcer[NodeDownFault]):
    _unplugged: frozenset[str] = frozenset()

    async def sync(self, faults: Sequence[NodeDownFault], index: PodIndex) -> None:
        wanted = frozenset(ip for fault in faults for ip in index.addresses(*fault.targets))
        for ip in wanted - self._unplugged:
            await self.host.router.unplug(ip)
        for ip in self._unplugged - wanted:
            await self.host.router.plug(ip)
        self._unplugged = wanted
