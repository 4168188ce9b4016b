"""The stored form of a link."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

from covey.api.objects import Obj
from covey.faults import quantities
from covey.faults.link.shaper import Shape
from covey.faults.sides import Direction, TwoSidedFault, one_against_the_rest, read_sides

#: How each field of a Shape is read and printed.
_FIELDS = {
    "delay": (quantities.seconds, quantities.format_seconds),
    "jitter": (quantities.seconds, quantities.format_seconds),
    "loss": (quantities.fraction, quantities.format_fraction),
    "rate": (quantities.bits_per_second, quantities.format_rate),
}
_DRAWN = (
    Shape(delay=0.05, jitter=0.01),
    Shape(delay=0.5, jitter=0.25),
    Shape(loss=0.05),
    Shape(loss=0.3),
    Shape(rate=1e6),
)


@dataclass(frozen=True, slots=True)
class LinkFault(TwoSidedFault):
    """Its spec also has any of `delay` and `jitter` in seconds, `loss` from 0 to 1, and `rate` in bit/s."""

    kind = "link"
    shape: Shape

    @classmethod
    def shaped_spec(cls, sides: Direction, shape: Shape, *, one_way: bool) -> Obj:
        return {**cls.spec(*sides, one_way=one_way), **_fields_set(shape)}

    @classmethod
    def read(cls, obj: Obj) -> Self:
        return cls(obj, read_sides(obj), read_shape(obj["spec"]))

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj | None:
        if not others:
            return None
        return cls.shaped_spec(one_against_the_rest(pod, others), rng.choice(_DRAWN), one_way=False)

    def __str__(self) -> str:
        shape = ", ".join(
            f"{name} {_FIELDS[name][1](value)}" for name, value in _fields_set(self.shape).items()
        )
        return f"{self.kind} {self.sides[0]} {'-->' if self.one_way else '<-->'} {self.sides[1]} with {shape}"


def read_shape(fields: Obj) -> Shape:
    return Shape(**{name: read(fields[name], name) for name, (read, _) in _FIELDS.items() if name in fields})


def _fields_set(shape: Shape) -> dict[str, float]:
    return {name: value for name, value in shape._asdict().items() if value}
