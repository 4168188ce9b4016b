"""The stored form of a disk fault, and what overlapping ones do to each claim."""

import errno
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

from covey.api.errors import CoveyError
from covey.api.objects import Key, Obj, name_of, namespace_of
from covey.api.pods import claim_names
from covey.faults.fault import Fault
from covey.faults.quantities import format_seconds, seconds
from covey.faults.target import Target

#: What a disk or a file server can answer. Some others would mislead the kernel: ENOSYS turns fsync off.
ERRORS = ("EIO", "ENOSPC", "EDQUOT", "EROFS", "EACCES", "EPERM", "ETIMEDOUT")


@dataclass(frozen=True, slots=True)
class DiskFault(Fault):
    """Spec: `target`, `full`, `delay` in seconds, and `error`, which is a name from ERRORS or empty."""

    kind = "disk"
    target: Target
    full: bool
    delay: float
    error_name: str

    @classmethod
    def spec(cls, target: Target, *, full: bool = False, delay: float = 0, error: str = "") -> Obj:
        return {"kind": cls.kind, "target": target.stored(), "full": full, "delay": delay, "error": error}

    @classmethod
    def read(cls, obj: Obj) -> Self:
        spec = obj["spec"]
        delay, error = seconds(spec.get("delay", 0), "delay"), error_name(spec.get("error", ""))
        return cls(obj, Target.read(spec["target"]), bool(spec.get("full")), delay, error)

    @classmethod
    def draw(cls, rng: Random, pod: Obj, others: Sequence[Obj]) -> Obj | None:
        target = Target(namespace_of(pod), pod=name_of(pod))
        delay = rng.choice([0.02, 0.1, 0.5])
        specs = cls.spec(target, full=True), cls.spec(target, delay=delay), cls.spec(target, error="EIO")
        return rng.choice(specs) if claim_names(pod) else None

    def __str__(self) -> str:
        delay = f"delay {format_seconds(self.delay)}" if self.delay else ""
        effects = "full" if self.full else "", delay, self.error_name and f"error {self.error_name}"
        return f"disk {self.target}: {', '.join(filter(None, effects))}"

    @property
    def targets(self) -> tuple[Target]:
        return (self.target,)


def error_name(given: str) -> str:
    if not isinstance(given, str):
        raise TypeError(f"error must be a str such as 'EIO', not {type(given).__name__}")
    if given and given.upper() not in ERRORS:
        raise CoveyError(f"error: {given!r} is not one of {', '.join(ERRORS)}")
    return given.upper()


def effects_by_claim(hits: Iterable[tuple[DiskFault, Sequence[Obj]]]) -> dict[Key, tuple[bool, float, int]]:
    """(full, delay, errno) for each claim of each fault's pods. Delays add up, and the newest error wins."""
    effects: dict[Key, tuple[bool, float, int]] = {}
    for fault, pods in sorted(hits, key=lambda hit: hit[0].started_at or math.inf):
        for claim in {Key(namespace_of(pod), name) for pod in pods for name in claim_names(pod)}:
            full, delay, error = effects.get(claim, (False, 0, 0))
            effects[claim] = full or fault.full, delay + fault.delay, getattr(errno, fault.error_name, error)
    return effects
