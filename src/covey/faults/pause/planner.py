"""The stored form of a pause."""

from collections.abc import Sequence
from random import Random

from covey.api.objects import Obj
from covey.faults.fault import PodFault


class PauseFault(PodFault):
    kind = "pause"

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj:
        return cls.spec([pod])
