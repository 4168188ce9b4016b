"""The stored form of a clock fault, and what overlapping ones do to each pod."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

from covey.api.errors import CoveyError
from covey.api.objects import Obj, name_of, namespace_of, uid_of
from covey.faults.fault import Fault
from covey.faults.quantities import format_seconds, seconds
from covey.faults.target import Target

#: Further back lies 1970, before which no Linux clock can be set.
_MAX_YEARS = 50


@dataclass(frozen=True, slots=True)
class ClockFault(Fault):
    """Spec: `target`, and `offset` in seconds."""

    kind = "clock"
    target: Target
    offset: float

    @classmethod
    def spec(cls, target: Target, offset: float) -> Obj:
        return {"kind": cls.kind, "target": target.stored(), "offset": offset}

    @classmethod
    def read(cls, obj: Obj) -> Self:
        return cls(obj, Target.read(obj["spec"]["target"]), read_offset(obj["spec"]["offset"]))

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj | None:
        offset = rng.choice([-1, 1]) * rng.choice([0.25, 5, 60, 3600])
        return cls.spec(Target(namespace_of(pod), pod=name_of(pod)), offset)

    def __str__(self) -> str:
        return f"clock {self.target}: {'+' if self.offset > 0 else ''}{format_seconds(self.offset)}"

    @property
    def targets(self) -> tuple[Target]:
        return (self.target,)


def read_offset(given: float | str) -> float:
    offset = seconds(given, "offset", signed=True)
    if not offset:
        raise CoveyError(f"offset: {given!r} would not move the clock")
    if abs(offset) > _MAX_YEARS * 365.25 * 86400:
        raise CoveyError(f"offset: {given!r} is more than {_MAX_YEARS} years")
    return offset


def offsets_by_pod(hits: Iterable[tuple[ClockFault, Sequence[Obj]]]) -> dict[str, int]:
    """Each pod's offset in nanoseconds, by UID. Where faults overlap, their offsets add up."""
    offsets = Counter[str]()
    for fault, pods in hits:
        offsets.update({uid_of(pod): round(fault.offset * 1e9) for pod in pods})
    return dict(offsets)


def missed_warning(missed: Iterable[tuple[Obj, Collection[str]]]) -> str:
    """Names each pod's programs whose clock could not be moved."""
    found = sorted(f"{name!r} in {name_of(pod)}" for pod, names in missed for name in names)
    if not found:
        return ""
    return (
        f"the clock of {', '.join(found[:5])}{' and others' if found[5:] else ''} did not move: "
        "a program must be 64-bit, start through libc or Go, and let covey write to its memory"
    )
