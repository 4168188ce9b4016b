"""Indexes a set's members by state. A member is a StatefulSet's pod or a LeaderWorkerSet's group.

`MemberIndex` is updated one member at a time. Planners read `MemberStates` from it, so a pass over 5,000
members costs what a pass over five does.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum, auto

from covey.api.objects import Obj, condition_of, dig, is_terminating, parse_time
from covey.api.pods import container_statuses, is_finished, node_of
from covey.api.well_known import BURST
from covey.controllers.common.controller_ref import is_orphan
from covey.controllers.common.sets.ordinals import NONE, Ordinals


class MemberFlag(IntEnum):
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

    def flags(self) -> set[Hashable]:
        holds = {
            MemberFlag.PRESENT: True,
            MemberFlag.READY: self.ready_since is not None,
            MemberFlag.TERMINATING: is_terminating(self.pod),
            MemberFlag.FINISHED: is_finished(self.pod),
            MemberFlag.STALLED: self.stalled,
            MemberFlag.GATED: is_gated(self.pod),
            MemberFlag.ORPHANED: is_orphan(self.pod),
        }
        return {self.revision, *(flag for flag, held in holds.items() if held)}


@dataclass(frozen=True, slots=True)
class MemberStates:
    """The ordinals that are in each state at one instant. All the fields are subsets of `present`."""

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


class MemberIndex:
    def __init__(self) -> None:
        self._members: dict[int, Member] = {}
        self._with_flag: dict[Hashable, Ordinals] = {}
        self._readiness: list[tuple[float, int]] = []  # (ready since, ordinal), ascending

    def put(self, ordinal: int, member: Member | None) -> None:
        before = self._members.pop(ordinal, None)
        if before and before.ready_since is not None:
            del self._readiness[bisect_left(self._readiness, (before.ready_since, ordinal))]
        if member:
            self._members[ordinal] = member
            if member.ready_since is not None:
                insort(self._readiness, (member.ready_since, ordinal))
        for flag in (before.flags() if before else set()) ^ (member.flags() if member else set()):
            if with_flag := self._with_flag.pop(flag, NONE).toggled(ordinal):
                self._with_flag[flag] = with_flag

    def pod(self, ordinal: int) -> Obj:
        return self._members[ordinal].pod

    def with_flag(self, flag: MemberFlag) -> Ordinals:
        return self._with_flag.get(flag, NONE)

    def built_from(self, revision: str) -> Ordinals:
        return self._with_flag.get(revision, NONE)

    def states(self, revision: str, now: float, min_ready_seconds: int = 0) -> MemberStates:
        not_yet_available = Ordinals.of(
            ordinal for _, ordinal in self._not_yet_available(now, min_ready_seconds)
        )
        return MemberStates(
            present=self.with_flag(MemberFlag.PRESENT),
            updated=self.built_from(revision),
            ready=self.with_flag(MemberFlag.READY),
            available=self.with_flag(MemberFlag.READY) - not_yet_available,
            terminating=self.with_flag(MemberFlag.TERMINATING),
            finished=self.with_flag(MemberFlag.FINISHED),
            stalled=self.with_flag(MemberFlag.STALLED),
        )

    def next_available_at(self, now: float, min_ready_seconds: int) -> float | None:
        not_yet_available = self._not_yet_available(now, min_ready_seconds)
        return not_yet_available[0][0] + min_ready_seconds if not_yet_available else None

    def _not_yet_available(self, now: float, min_ready_seconds: int) -> list[tuple[float, int]]:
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


def cannot_run(pod: Obj) -> bool:
    """Whether the pod is unschedulable or finished, or has a container in back-off or error."""
    if not node_of(pod):
        reason: str = dig(condition_of(pod, "PodScheduled"), "reason", default="")
        return reason == "Unschedulable"
    return is_finished(pod) or any(_is_failing(status.get("state")) for status in container_statuses(pod))


def _is_failing(state: Obj | None) -> bool:
    waiting_for = dig(state, "waiting", "reason")
    has_failed = dig(state, "terminated", "exitCode", default=0) != 0
    return has_failed or waiting_for not in (None, "ContainerCreating", "PodInitializing")
