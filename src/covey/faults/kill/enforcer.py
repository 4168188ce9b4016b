"""Has the kubelet kill the pods of each kill that is not applied yet."""

from collections.abc import Sequence

from covey.api.cluster_state import ClusterState
from covey.faults.enforcer import Enforcer
from covey.faults.kill.planner import KillFault


class KillEnforcer(Enforcer[KillFault]):
    async def sync(self, faults: Sequence[KillFault], state: ClusterState) -> None:
        for uid in {uid for fault in faults if not fault.applied for uid in fault.uids}:
            self.processes.kill(uid)
