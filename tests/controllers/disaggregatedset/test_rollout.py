"""The steps of a rollout. A state reads `old+new` for each role."""

import random

import pytest

from covey.controllers.disaggregatedset.rollout import Budget, Revision, Rollout


def ready(replicas, initial=None):
    return Revision(replicas, replicas, replicas if initial is None else initial)


def steps(budgets, olds):
    """Yields each rollout and the step that it takes. Groups are ready by the next step."""
    old, new = [ready(counts) for counts in olds], ready({}, {})
    for _ in range(1000):
        rollout = Rollout(budgets, old, new)
        if (step := rollout.next_step()) is None:
            return
        yield rollout, step
        old = [ready(after, grown(each.initial, after)) for each, after in zip(old, step.old, strict=True)]
        new = ready(step.new, {})
    raise AssertionError("the rollout goes round in circles")


def grown(initial, replicas):
    return {role: max(count, initial.get(role, 0)) for role, count in replicas.items()}


def story(before, *budgets):
    taken = steps(dict(enumerate(Budget(*each) for each in budgets)), [dict(enumerate(before))])
    return ", ".join(" ".join(f"{s.old[0][role]}+{s.new[role]}" for role in s.new) for _, s in taken)


@pytest.mark.parametrize(
    ("before", "budgets", "expected"),
    [
        # These are upstream's steps.
        ((1, 1), [(1,), (1,)], "1+1 1+1, 0+1 0+1"),
        ((2, 2), [(2,), (2,)], "2+1 2+1, 1+1 1+1, 1+2 1+2, 0+2 0+2"),
        ((6, 2), [(6, 2), (2, 2)], "6+2 2+1, 4+2 2+1, 4+4 2+2, 2+4 1+2, 2+6 1+2, 0+6 0+2"),
        ((4, 4), [(4, 0, 2), (4, 0, 2)], "2+0 2+0, 2+2 2+2, 0+2 0+2"),
        ((1, 1), [(3,), (3,)], "1+1 1+1, 1+2 1+2, 1+3 1+3, 0+3 0+3"),
        ((3, 0), [(2,), (2,)], "2+0 0+0, 2+1 0+1, 1+1 0+1, 1+2 0+2, 0+2 0+2"),  # a role is added
        ((2, 2), [(2,), (0,)], "2+1 2+0, 1+1 1+0, 1+2 1+0, 0+2 0+0"),  # and removed
        ((2, 2), [(0,), (0,)], "0+0 0+0"),
        # Upstream would go on, with two groups of the first role where one is allowed.
        ((1, 3), [(1, 0, 1), (3, 0, 1)], "1+0 2+0"),
    ],
)
def test_steps(before, budgets, expected):
    assert story(before, *budgets).startswith(expected)


def test_nothing_moves_until_the_new_groups_are_ready():
    new = Revision({"a": 1, "b": 1}, {"a": 1}, {})
    assert Rollout({"a": Budget(2), "b": Budget(2)}, [ready({"a": 2, "b": 2})], new).next_step() is None


def test_a_broken_revision_goes_before_a_working_one():
    broken, working = Revision({"a": 1, "b": 1}, {}, {"a": 1, "b": 1}), ready({"a": 3, "b": 3})
    step = Rollout({"a": Budget(3), "b": Budget(3)}, [broken, working], ready({}, {})).next_step()
    assert step.old == [{"a": 0, "b": 0}, {"a": 3, "b": 3}]


def test_a_broken_revision_goes_although_one_ahead_of_it_must_stay():
    lame, dead = Revision({"a": 1, "b": 1}, {"a": 1}, {}), Revision({"a": 2, "b": 1}, {}, {})
    step = Rollout({"a": Budget(5, 2), "b": Budget(2, 2)}, [lame, dead], ready({"a": 4, "b": 2})).next_step()
    assert step.old == [{"a": 1, "b": 1}, {"a": 0, "b": 0}]


def test_a_half_started_revision_with_no_room_is_taken_back_unless_it_is_needed():
    budgets, half, old = {"a": Budget(2), "b": Budget(1)}, ready({"a": 1}, {}), {"a": 2, "b": 3}
    assert Rollout(budgets, [ready(old)], half).next_step().new == {"a": 0, "b": 0}
    assert Rollout(budgets, [Revision(old, {"b": 3}, old)], half).next_step().new["a"] >= 1


def test_a_step_that_was_cut_short_is_finished_without_waiting():
    budgets, unready = {"a": Budget(2), "b": Budget(2)}, Revision({"a": 1}, {}, {})
    assert Rollout(budgets, [ready({"a": 2, "b": 2})], unready).next_step().new == {"a": 1, "b": 1}
    torn, unready = ready({"a": 0, "b": 1}, {"a": 2, "b": 2}), Revision({"a": 2, "b": 2}, {}, {})
    assert Rollout(budgets, [torn], unready).next_step().old == [{"a": 0, "b": 0}]


def any_rollout(rng):
    roles, budgets = range(rng.randint(2, 4)), {}
    for role in roles:
        surge = rng.choice([0, 1, 1, 2, 5])
        target = rng.choice([0, 1, 1, 2, 3, 6, rng.randint(1, 30)])
        budgets[role] = Budget(target, surge, rng.choice([0, 0, 1, 3]) or int(not surge))
    olds = [{} for _ in range(rng.choice([1, 1, 2, 3]))]
    for role, budget in budgets.items():
        total = rng.choice([budget.target, budget.target, rng.randint(0, 12)])
        for counts in olds:
            counts[role] = total and rng.randint(1, max(1, total // len(olds) + 1))
        olds[-1][role] = total and max(1, total - sum(counts[role] for counts in olds[:-1]))
    return budgets, olds


@pytest.mark.parametrize("seed", range(3))
def test_no_step_splits_a_revision_or_passes_a_limit_and_rollouts_end(seed):
    rng, finished = random.Random(seed), 0
    for _ in range(300):
        budgets, olds = case = any_rollout(rng)
        old, new = olds, dict.fromkeys(budgets, 0)
        for _, step in steps(budgets, olds):
            for start, counts in (*zip(olds, step.old, strict=True), (targets(budgets), step.new)):
                assert {r for r in budgets if counts[r]} in ({r for r in budgets if start[r]}, set()), case
            for role, budget in budgets.items():
                before, kept = total(old, role) + new[role], total(step.old, role)
                assert kept + step.new[role] <= max(before, budget.target + budget.surge), case
                # The groups that this step adds are not ready yet.
                assert kept + new[role] >= min(budget.target, total(olds, role)) - budget.unavailable, case
            old, new = step.old, step.new
        if any(count for counts in old for count in counts.values()):
            # It may stop only where a role has no room for a group in each of two revisions.
            stuck = Rollout(budgets, [*map(ready, old)], ready(new, {})).roles_without_room()
            assert any(budgets[role].target + budgets[role].surge == 1 for role in stuck), case
        else:
            finished += 1
    assert finished > 200


def targets(budgets):
    return {role: budget.target for role, budget in budgets.items()}


def total(revisions, role):
    return sum(counts[role] for counts in revisions)
