"""Limits a `random` to the kinds of fault that this cluster can do."""

from collections.abc import Sequence

from covey.api.errors import CoveyError
from covey.api.objects import Obj
from covey.faults.enforcer import Enforcer, Host
from covey.faults.pod_index import PodIndex
from covey.faults.random.planner import RandomFault, drawable_kinds, fault_types


class RandomEnforcer(Enforcer[RandomFault]):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._kinds: dict[str, list[str]] = {}

    async def sync(self, faults: Sequence[RandomFault], index: PodIndex) -> None:
        for kind in (kind for fault in faults if not fault.applied for kind in fault.kinds):
            if refusal := self.host.refusal(kind):
                raise CoveyError(f"{kind}: {refusal}")
        self._kinds = {f.id: list(f.kinds) or self._usual_kinds(index.pods(f.pods)) for f in faults}

    def status(self, fault: RandomFault) -> Obj:
        return {"kinds": self._kinds[fault.id]}

    def _usual_kinds(self, pods: Sequence[Obj]) -> list[str]:
        if not pods:
            raise CoveyError("its pods are gone")
        usual = (kind for kind in drawable_kinds(pods) if fault_types()[kind].drawn_by_default)
        return [kind for kind in usual if not self.host.refusal(kind)]
