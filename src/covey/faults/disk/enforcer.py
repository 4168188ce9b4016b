"""Tells the claims' filesystems which faults they are under."""

from collections.abc import Sequence

from covey.faults.disk.planner import DiskFault, effects_by_claim
from covey.faults.enforcer import Enforcer
from covey.faults.pod_index import PodIndex


class DiskEnforcer(Enforcer[DiskFault]):
    def refusal(self) -> str:
        return "" if self.host.disks else "start the cluster with --disk-faults, or Cluster(disk_faults=True)"

    async def sync(self, faults: Sequence[DiskFault], index: PodIndex) -> None:
        if self.host.disks:
            effects = effects_by_claim((fault, index.pods(fault.target)) for fault in faults)
            await self.host.disks.set_faults(effects)
