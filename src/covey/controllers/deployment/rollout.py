"""Sizes a Deployment's ReplicaSets during a rolling update or a proportional scaling."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from covey.api.objects import Obj, dig
from covey.api.quantities import scaled_count


class RolloutLimits(NamedTuple):
    replicas: int
    surge: int
    unavailable: int

    @classmethod
    def of(cls, deployment: Obj) -> "RolloutLimits":
        replicas = deployment["spec"].get("replicas", 1)
        if is_recreate(deployment):
            return cls(replicas, 0, 0)
        rolling = dig(deployment, "spec", "strategy", "rollingUpdate", default={})
        surge = scaled_count(rolling.get("maxSurge", "25%"), replicas, round_up=True)
        unavailable = scaled_count(rolling.get("maxUnavailable", "25%"), replicas, round_up=False)
        return cls(replicas, surge, min(replicas, unavailable if surge or unavailable else 1))

    @property
    def max_replicas(self) -> int:
        return self.replicas + self.surge if self.replicas else 0


class ReplicaCounts(NamedTuple):
    wanted: int
    present: int = 0
    available: int = 0

    @classmethod
    def of(cls, replica_set: Obj) -> "ReplicaCounts":
        """Pods that the set is about to delete are not counted as available."""
        wanted, status = replica_set["spec"].get("replicas", 1), replica_set.get("status") or {}
        return cls(wanted, status.get("replicas", 0), min(wanted, status.get("availableReplicas", 0)))


def is_recreate(deployment: Obj) -> bool:
    return bool(dig(deployment, "spec", "strategy", "type") == "Recreate")


def rolling_update(limits: RolloutLimits, old: Sequence[ReplicaCounts], new: ReplicaCounts) -> list[int]:
    """Sizes for `old` (oldest first), then `new`. Grow within the surge; failing that, shrink the old
    sets, unavailable pods first, while enough stay available."""
    kept = [size.wanted for size in old]
    room = limits.max_replicas - sum(max(size.wanted, size.present) for size in (*old, new))
    grown = min(limits.replicas, new.wanted + max(0, room))
    if grown != new.wanted:
        return [*kept, grown]
    spare = sum(kept) + new.available - (limits.replicas - limits.unavailable)
    for floors in ([size.available for size in old], [0] * len(old)):
        for index, floor in enumerate(floors):
            cut = max(0, min(spare, kept[index] - floor))
            kept[index] -= cut
            spare -= cut
    return [*kept, new.wanted]


def scale_proportionally(limits: RolloutLimits, wanted: Sequence[Fraction | int]) -> list[int]:
    """Spread a change of `replicas` over the sets (oldest first) in proportion, so that scaling neither
    advances nor undoes a rollout. With no pods anywhere, the last set takes them all."""
    active = [index for index, count in enumerate(wanted) if count]
    if len(active) <= 1:
        chosen = active[0] if active else len(wanted) - 1
        return [limits.replicas if index == chosen else 0 for index in range(len(wanted))]
    total = sum(wanted)
    sizes = [count * limits.max_replicas // total for count in wanted]
    by_remainder = sorted(
        active, key=lambda index: (wanted[index] * limits.max_replicas % total, index), reverse=True
    )
    for index in by_remainder[: limits.max_replicas - sum(sizes)]:
        sizes[index] += 1
    return sizes
