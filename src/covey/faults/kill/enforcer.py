"""Has the kubelet kill the pods of each kill that is not applied yet."""

from collections.abc import Sequence

from covey.faults.enforcer import Enforcer
from covey.faults.kill.planner import KillFault
from covey.faults.pod_index import PodIndex


class KillEnforcer(Enforcer[KillFault]):
    async def sync(self, faults: Sequence[KillFault], index: PodIndex) -> None:
        for uid in {uid for fault in faults if not fault.applied for uid in fault.uids}:
            self.host.processes.kill(uid)
