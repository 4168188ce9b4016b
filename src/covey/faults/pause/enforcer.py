"""Tells the kubelet which pods to keep frozen."""

from collections.abc import Sequence

from covey.api.cluster_state import ClusterState
from covey.faults.enforcer import Enforcer
from covey.faults.pause.planner import PauseFault


class PauseEnforcer(Enforcer[PauseFault]):
    async def sync(self, faults: Sequence[PauseFault], state: ClusterState) -> None:
        self.processes.set_paused(frozenset(uid for fault in faults for uid in fault.uids))
