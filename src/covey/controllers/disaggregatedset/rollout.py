"""The arithmetic of a rollout: from each revision's groups in each role, the next replica counts.

A step keeps three rules. A revision has all of its roles or none. No role goes past its surge. No role's
ready groups are taken below its floor. Upstream's step is tried first, and others if that breaks a rule.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

#: Groups, by role. A role that is left out has none.
Counts = Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Budget:
    """What one role rolls out to, and how far it may stray on the way."""

    target: int
    surge: int = 1
    unavailable: int = 0


@dataclass(frozen=True, slots=True)
class Revision:
    replicas: Counts
    ready: Counts
    #: The replicas when a rollout away from it began.
    initial: Counts

    @property
    def is_ready(self) -> bool:
        return all(self.ready.get(role, 0) >= count for role, count in self.replicas.items())

    @property
    def has_lost_a_role(self) -> bool:
        return any(count and not self.replicas.get(role) for role, count in self.initial.items())


@dataclass(frozen=True, slots=True)
class Replicas:
    """The counts of every revision. The old ones keep their order."""

    old: Sequence[Counts]
    new: Counts


@dataclass(frozen=True)
class Rollout:
    #: Has every role of every revision. One that was removed has a target of 0.
    budgets: Mapping[str, Budget]
    #: In the order in which they are drained.
    old: Sequence[Revision]
    new: Revision

    def next_step(self) -> Replicas | None:
        """Returns None while the rollout waits, or once it is done."""
        steps = self._repairs() if self._is_torn else self._steps() if self.new.is_ready else ()
        return next((step for step in steps if step != self._now and self._is_safe(step)), None)

    def roles_without_room(self) -> list[str]:
        """The roles that need another group, and have used up their surge."""
        return [
            role
            for role, budget in self.budgets.items()
            if self._now.new[role] < budget.target and self._room(self._now, role) <= 0
        ]

    @cached_property
    def _now(self) -> Replicas:
        old, new = [self._filled(each.replicas) for each in self.old], self._filled(self.new.replicas)
        return Replicas(old, new)

    @cached_property
    def _initial(self) -> Counts:
        return {
            r: sum(max(o.initial.get(r, 0), o.replicas.get(r, 0)) for o in self.old) for r in self.budgets
        }

    @cached_property
    def _floors(self) -> Counts:
        """A role that grows need only keep what it had. After a rollback, that includes the new revision."""
        return {
            role: min(budget.target, self._initial[role] + self.new.initial.get(role, 0)) - budget.unavailable
            for role, budget in self.budgets.items()
        }

    @cached_property
    def _batches(self) -> int:
        """The number of equal parts that every role is rolled out in, which the slowest role sets."""
        return max(
            _divide_up(max(self._initial[role], budget.target, 1), budget.surge or budget.unavailable or 1)
            for role, budget in self.budgets.items()
        )

    @property
    def _is_torn(self) -> bool:
        return any(step != self._now and self._is_safe(step) for step in self._repairs())

    def _repairs(self) -> Iterator[Replicas]:
        """Finishes a step of which only some writes were made, and follows a lowered target. None of this
        waits for the new revision, whose roles may need one another to become ready."""
        now = self._now
        yield Replicas(
            [self._filled({}) if o.has_lost_a_role else self._filled(o.replicas) for o in self.old], now.new
        )
        started = 1 if any(now.new.values()) else 0
        yield Replicas(now.old, {r: min(b.target, max(now.new[r], started)) for r, b in self.budgets.items()})
        # With no room for its other roles, a revision that is half started is taken back.
        is_half = any(budget.target and not now.new[role] for role, budget in self.budgets.items())
        ready = [
            {r: min(n, o.ready.get(r, 0)) for r, n in self._filled(o.replicas).items()} for o in self.old
        ]
        if is_half and all(_total(ready, role) >= floor for role, floor in self._floors.items()):
            yield Replicas(now.old, self._filled({}))

    def _steps(self) -> Iterator[Replicas]:
        now, roles, batch = self._now, self.budgets, self._next_batch()
        if batch == now.new:
            yield Replicas([self._filled({}) for _ in now.old], now.new)
        yield Replicas(now.old, batch)
        yield Replicas(self._drain(self._next_share()), now.new)
        making_room = self._drain({r: roles[r].target + roles[r].surge - batch[r] for r in roles})
        yield Replicas(making_room, batch)
        for index, each in enumerate(self.old):  # one that must stay may be ahead of one that can go
            if not each.is_ready:
                yield Replicas([*now.old[:index], self._filled({}), *now.old[index + 1 :]], now.new)
        # From here on, the roles no longer keep in step.
        for old in (making_room, self._drain({})):
            room = Replicas(old, now.new)
            for most in (batch, {role: budget.target for role, budget in roles.items()}):
                yield Replicas(
                    old, {r: min(most[r], now.new[r] + max(0, self._room(room, r))) for r in roles}
                )
            yield room
        yield from self._refills()

    def _next_batch(self) -> Counts:
        """The new revision's counts once each role has one more part than the one furthest behind."""
        new, targets = self._now.new, {role: budget.target for role, budget in self.budgets.items()}
        done = min((new[r] * self._batches // target for r, target in targets.items() if target), default=0)
        return {r: max(new[r], min(t, _divide_up((done + 1) * t, self._batches))) for r, t in targets.items()}

    def _next_share(self) -> Counts:
        """The old revisions' counts once each role has lost one more part than the one furthest ahead."""
        gone = {role: (start - _total(self._now.old, role), start) for role, start in self._initial.items()}
        done = max((lost * self._batches // start for lost, start in gone.values() if start), default=0)
        return {role: start - (done + 1) * start // self._batches for role, start in self._initial.items()}

    def _drain(self, wanted: Counts) -> list[Counts]:
        """Lowers the old revisions toward these totals, as far as the floors allow. A revision's last group
        in a role goes only together with all its other groups."""
        old, new = list(self._now.old), self._now.new
        for index, counts in enumerate(old):
            surplus = {
                role: _total(old, role) - max(wanted.get(role, 0), floor - new[role], 0)
                for role, floor in self._floors.items()
            }
            kept = {role: min(count, max(0, count - surplus[role])) for role, count in counts.items()}
            emptied = [*old[:index], self._filled({}), *old[index + 1 :]]
            ends_a_role = any(counts[role] and not kept[role] for role in counts)
            is_ready = self.old[index].is_ready or index == len(old) - 1
            if not any(counts.values()) or ((ends_a_role or not is_ready) and self._keeps_floors(emptied)):
                old = emptied
            else:
                old[index] = {role: max(kept[role], min(count, 1)) for role, count in counts.items()}
                break
        return old

    def _refills(self) -> Iterator[Replicas]:
        """Several old revisions can use up a small role's surge, while another role needs them all. Then
        one of them grows, until it can do without the others."""
        now = self._now
        live = [index for index, counts in enumerate(now.old) if any(counts.values())]
        if len(live) > 1 and self.old[oldest := live[-1]].is_ready:
            grown = {
                role: count
                and count + max(0, min(self._room(now, role), self._floors[role] - now.new[role] - count))
                for role, count in now.old[oldest].items()
            }
            yield Replicas([*now.old[:oldest], grown, *now.old[oldest + 1 :]], now.new)

    def _is_safe(self, step: Replicas) -> bool:
        now, wanted = self._now, [role for role, budget in self.budgets.items() if budget.target]
        grown = {
            role
            for before, after in zip((*now.old, now.new), (*step.old, step.new), strict=True)
            for role in self.budgets
            if after[role] > before[role]
        }
        is_whole = step.new == now.new or len({step.new[role] > 0 for role in wanted}) < 2
        return is_whole and all(self._room(step, r) >= 0 for r in grown) and self._keeps_floors(step.old)

    def _keeps_floors(self, old: Sequence[Counts]) -> bool:
        """Groups that are not ready may always go, as may a revision that cannot serve for want of a role."""

        def available(counts: Sequence[Counts], role: str) -> int:
            revisions = zip((*self.old, self.new), (*counts, self._now.new), strict=True)
            return sum(
                min(after[role], each.ready.get(role, 0))
                for each, after in revisions
                if each is self.new or not each.has_lost_a_role
            )

        return all(
            available(old, role) >= min(floor, available(self._now.old, role))
            for role, floor in self._floors.items()
        )

    def _room(self, replicas: Replicas, role: str) -> int:
        budget = self.budgets[role]
        return budget.target + budget.surge - _total(replicas.old, role) - replicas.new[role]

    def _filled(self, counts: Counts) -> Counts:
        return {role: counts.get(role, 0) for role in self.budgets}


def _total(revisions: Sequence[Counts], role: str) -> int:
    return sum(counts[role] for counts in revisions)


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
