"""Who is in a set. A member is a StatefulSet's pod or a LeaderWorkerSet's group.

The roster is an index, updated one member at a time. Planners read its `Census`, so a pass over
5,000 members costs what a pass over five does.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum, auto

from covey.api.names import BURST
from covey.api.objects import Obj, condition_of, controller_of, dig, is_terminating, parse_time
from covey.api.pods import container_statuses, is_finished, node_of
from covey.controllers.common.sets.ordinals import NONE, Ordinals


class Trait(IntEnum):
    PRESENT = auto()
    READY = auto()
    TERMINATING = auto()
    FINISHED = auto()
    STALLED = auto()
    GATED = auto()
    ORPHANED = auto()


@dataclass(frozen=True, slots=True)
class Member:
    pod: Obj  # a group's leader
    revision: str
    ready_since: float | None
    stalled: bool

    @classmethod
    def of(cls, pod: Obj, revision: str) -> "Member":
        return cls(pod, revision, ready_since(pod), cannot_run(pod))

    def traits(self) -> set[Hashable]:
        holds = {
            Trait.PRESENT: True,
            Trait.READY: self.ready_since is not None,
            Trait.TERMINATING: is_terminating(self.pod),
            Trait.FINISHED: is_finished(self.pod),
            Trait.STALLED: self.stalled,
            Trait.GATED: is_gated(self.pod),
            Trait.ORPHANED: is_orphan(self.pod),
        }
        return {self.revision, *(trait for trait, held in holds.items() if held)}


@dataclass(frozen=True, slots=True)
class Census:
    """A set's members at one instant. All the fields are subsets of `present`."""

    present: Ordinals = NONE
    updated: Ordinals = NONE  # built from the set's latest revision
    ready: Ordinals = NONE  # and not terminating
    available: Ordinals = NONE  # ready for long enough
    terminating: Ordinals = NONE
    finished: Ordinals = NONE
    stalled: Ordinals = NONE  # see `cannot_run`

    @property
    def outdated(self) -> Ordinals:
        return self.present - self.updated


class Roster:
    def __init__(self) -> None:
        self._members: dict[int, Member] = {}
        self._having: dict[Hashable, Ordinals] = {}
        self._readiness: list[tuple[float, int]] = []  # (ready since, ordinal), ascending

    def put(self, ordinal: int, member: Member | None) -> None:
        before = self._members.pop(ordinal, None)
        if before and before.ready_since is not None:
            del self._readiness[bisect_left(self._readiness, (before.ready_since, ordinal))]
        if member:
            self._members[ordinal] = member
            if member.ready_since is not None:
                insort(self._readiness, (member.ready_since, ordinal))
        for trait in (before.traits() if before else set()) ^ (member.traits() if member else set()):
            if having := self._having.pop(trait, NONE).toggled(ordinal):
                self._having[trait] = having

    def pod(self, ordinal: int) -> Obj:
        return self._members[ordinal].pod

    def having(self, trait: Trait) -> Ordinals:
        return self._having.get(trait, NONE)

    def built_from(self, revision: str) -> Ordinals:
        return self._having.get(revision, NONE)

    def census(self, revision: str, now: float, min_ready_seconds: int = 0) -> Census:
        too_fresh = Ordinals.of(ordinal for _, ordinal in self._too_fresh(now, min_ready_seconds))
        return Census(
            present=self.having(Trait.PRESENT),
            updated=self.built_from(revision),
            ready=self.having(Trait.READY),
            available=self.having(Trait.READY) - too_fresh,
            terminating=self.having(Trait.TERMINATING),
            finished=self.having(Trait.FINISHED),
            stalled=self.having(Trait.STALLED),
        )

    def next_available_at(self, now: float, min_ready_seconds: int) -> float | None:
        too_fresh = self._too_fresh(now, min_ready_seconds)
        return too_fresh[0][0] + min_ready_seconds if too_fresh else None

    def _too_fresh(self, now: float, min_ready_seconds: int) -> list[tuple[float, int]]:
        if not min_ready_seconds:  # a node's clock may be ahead of ours
            return []
        return self._readiness[bisect_left(self._readiness, (now - min_ready_seconds, float("inf"))) :]


def ready_since(pod: Obj) -> float | None:
    ready = condition_of(pod, "Ready")
    if ready is None or ready["status"] != "True" or is_terminating(pod) or is_finished(pod):
        return None
    return parse_time(since) if (since := ready.get("lastTransitionTime")) else 0.0


def is_gated(pod: Obj) -> bool:
    return {"name": BURST} in pod["spec"].get("schedulingGates", ())


def is_orphan(obj: Obj) -> bool:
    return controller_of(obj) is None


def cannot_run(pod: Obj) -> bool:
    """Unschedulable, or with a container in back-off or error."""
    if not node_of(pod):
        reason: str = dig(condition_of(pod, "PodScheduled"), "reason", default="")
        return reason == "Unschedulable"
    return is_finished(pod) or any(_is_failing(status.get("state")) for status in container_statuses(pod))


def _is_failing(state: Obj | None) -> bool:
    waiting_for = dig(state, "waiting", "reason")
    has_failed = dig(state, "terminated", "exitCode", default=0) != 0
    return has_failed or waiting_for not in (None, "ContainerCreating", "PodInitializing")
