"""Has the kubelet kill the pods of each kill that is not applied yet, and keep the held ones dead."""

from collections.abc import Sequence

from covey.api.objects import Obj
from covey.faults.enforcer import Enforcer, Host
from covey.faults.kill.planner import KillFault, held_containers
from covey.faults.pod_index import PodIndex


class KillEnforcer(Enforcer[KillFault]):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        #: The warning of each kill that was carried out, so that a repeated pass does not kill again.
        self._done: dict[str, str] = {}

    async def sync(self, faults: Sequence[KillFault], index: PodIndex) -> None:
        self.host.processes.set_held(held_containers(faults))
        self._done = {fault.id: self._done[fault.id] for fault in faults if fault.id in self._done}
        for fault in faults:
            if not fault.applied and fault.id not in self._done:
                hit = await self.host.processes.kill(fault.uids, fault.container)
                self._done[fault.id] = fault.warning_after(hit)

    def status(self, fault: KillFault) -> Obj:
        warning = self._done.get(fault.id, fault.warning)
        return {"warning": warning} if warning else {}
