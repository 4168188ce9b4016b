"""Tells the kubelet which pods to keep frozen."""

from collections.abc import Sequence

from covey.faults.enforcer import Enforcer
from covey.faults.pause.planner import PauseFault
from covey.faults.pod_index import PodIndex


class PauseEnforcer(Enforcer[PauseFault]):
    async def sync(self, faults: Sequence[PauseFault], index: PodIndex) -> None:
        self.host.processes.set_paused(frozenset(uid for fault in faults for uid in fault.uids))
