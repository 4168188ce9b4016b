"""Tells the pods' clocks which offsets they have."""

from collections.abc import Sequence

from covey.api.objects import Obj, uid_of
from covey.faults.clock.planner import ClockFault, missed_warning, offsets_by_pod
from covey.faults.enforcer import Enforcer, Host
from covey.faults.pod_index import PodIndex
from covey.linux.clock.vdso import processor_problem


class ClockEnforcer(Enforcer[ClockFault]):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._missed: dict[str, set[str]] = {}
        self._pods: dict[str, list[Obj]] = {}

    def refusal(self) -> str:
        if problem := processor_problem():
            return ". ".join(problem)
        if self.host.processes.clocks is None:
            return "start the cluster with --clock-faults, or Cluster(clock_faults=True)"
        return ""

    async def sync(self, faults: Sequence[ClockFault], index: PodIndex) -> None:
        if clocks := self.host.processes.clocks:
            self._pods = {fault.id: index.pods(fault.target) for fault in faults}
            offsets = offsets_by_pod((fault, self._pods[fault.id]) for fault in faults)
            missed = self._missed | await clocks.set_offsets(offsets)
            self._missed = {uid: missed[uid] for uid in offsets}

    def status(self, fault: ClockFault) -> Obj:
        warning = missed_warning((pod, self._missed[uid_of(pod)]) for pod in self._pods[fault.id])
        return {"warning": warning} if warning else {}
