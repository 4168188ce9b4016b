"""Tells the kubelet which pods have no power."""

from collections.abc import Sequence

from covey.api.objects import Obj
from covey.faults.enforcer import Enforcer
from covey.faults.pod_index import PodIndex
from covey.faults.power_off.planner import PowerOffFault


class PowerOffEnforcer(Enforcer[PowerOffFault]):
    async def sync(self, faults: Sequence[PowerOffFault], index: PodIndex) -> None:
        await self.host.processes.set_pods_off(frozenset(uid for fault in faults for uid in fault.uids))

    def status(self, fault: PowerOffFault) -> Obj:
        return {} if self.host.disks else {"warning": "unsynced writes survive without --disk-faults"}
