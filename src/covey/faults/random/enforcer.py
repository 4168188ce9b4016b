"""Holds a `random` to the kinds of fault that this cluster can do."""

from collections.abc import Sequence

from covey.api.errors import CoveyError
from covey.api.objects import Obj
from covey.faults.enforcer import Enforcer
from covey.faults.pod_index import PodIndex
from covey.faults.random.planner import RandomFault, drawable_kinds, fault_types


class RandomEnforcer(Enforcer[RandomFault]):
    async def sync(self, faults: Sequence[RandomFault], index: PodIndex) -> None:
        for kind in (kind for fault in faults if not fault.applied for kind in fault.kinds):
            if refusal := self.host.refusal(kind):
                raise CoveyError(f"{kind}: {refusal}")

    def status(self, fault: RandomFault) -> Obj:
        usual = (kind for kind in drawable_kinds(fault.pods.names) if fault_types()[kind].drawn_by_default)
        return {"kinds": list(fault.kinds) or [kind for kind in usual if not self.host.refusal(kind)]}
