"""The stored form of a partition."""

from collections.abc import Sequence
from random import Random
from typing import Self

from covey.api.objects import Obj
from covey.faults.sides import TwoSidedFault, one_against_the_rest, read_sides


class PartitionFault(TwoSidedFault):
    kind = "partition"

    @classmethod
    def read(cls, obj: Obj) -> Self:
        return cls(obj, read_sides(obj))

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj | None:
        """Cuts the pod off from all the others, or from one of them, and sometimes one way only."""
        if not others:
            return None
        far_side = others if rng.random() < 0.75 else [rng.choice(others)]
        return cls.spec(*one_against_the_rest(pod, far_side), one_way=rng.random() < 0.25)

    def __str__(self) -> str:
        return f"{self.kind} {self.sides[0]} {'-x->' if self.one_way else '<-x->'} {self.sides[1]}"
