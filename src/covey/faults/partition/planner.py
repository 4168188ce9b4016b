"""Decides which addresses a partition cuts off from which."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Self

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj
from covey.api.pods import ip_of, is_finished
from covey.faults.fault import Fault
from covey.faults.target import Target


@dataclass(frozen=True, slots=True)
class PartitionFault(Fault):
    """Spec: `sides: [Target, Target], oneWay: bool`."""

    kind = "partition"
    sides: tuple[Target, Target]
    one_way: bool

    @classmethod
    def spec(cls, a: Target, b: Target, *, one_way: bool) -> Obj:
        return {"kind": cls.kind, "sides": [asdict(a), asdict(b)], "oneWay": one_way}

    @classmethod
    def read(cls, obj: Obj) -> Self:
        a, b = map(Target.read, obj["spec"]["sides"])
        return cls(obj, (a, b), bool(obj["spec"].get("oneWay")))

    def __str__(self) -> str:
        return f"{self.kind} {self.sides[0]} {'-x->' if self.one_way else '<-x->'} {self.sides[1]}"

    def affects(self, pod: Obj, state: ClusterState) -> bool:
        return any(pod in side.pods(state) for side in self.sides)


@dataclass(frozen=True, slots=True)
class Cut:
    """One direction of a partition: what `sources` send to `destinations` is dropped."""

    sources: frozenset[str]
    destinations: frozenset[str]


def cuts(faults: Iterable[PartitionFault], state: ClusterState) -> list[Cut]:
    found = []
    for fault in faults:
        first, second = (
            frozenset(ip_of(pod) for pod in side.pods(state) if ip_of(pod) and not is_finished(pod))
            for side in fault.sides
        )
        found += [Cut(first, second)] if fault.one_way else [Cut(first, second), Cut(second, first)]
    return [cut for cut in found if cut.sources and cut.destinations]
