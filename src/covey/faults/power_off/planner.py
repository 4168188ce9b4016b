"""The stored form of a power-off."""

from collections.abc import Sequence
from random import Random

from covey.api.objects import Obj
from covey.faults.fault import PodFault


class PowerOffFault(PodFault):
    kind = "power-off"

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj:
        return cls.spec([pod])
