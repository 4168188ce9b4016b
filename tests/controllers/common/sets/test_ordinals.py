"""`Ordinals` and `MemberIndex`, compared with plain sets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.controllers.common.sets.members import Member, MemberIndex
from covey.controllers.common.sets.ordinals import Ordinals, ordinal_of

SMALL = st.integers(0, 12)
POD = {"metadata": {}, "spec": {}}


@given(st.sets(SMALL), st.sets(SMALL), st.integers(-1, 13), SMALL)
def test_ordinals_agree_with_sets(a, b, count, one):
    x, y, taken = Ordinals.of(a), Ordinals.of(b), max(count, 0)
    assert (list(x), len(x), one in x) == (sorted(a), len(a), one in a)
    for result, expected in (
        (x & y, a & b),
        (x | y, a | b),
        (x - y, a - b),
        (x.toggled(one), a ^ {one}),
        (x.below(count), {i for i in a if i < count}),
        (x.lowest(count), sorted(a)[:taken]),
        (x.highest(count), sorted(a, reverse=True)[:taken]),
    ):
        assert result == Ordinals.of(expected)


def test_a_huge_span_is_never_spelled_out():
    rest = Ordinals.span(0, 2**31) - Ordinals.of([0, 2])
    assert (len(rest), list(rest.lowest(2)), list(rest.highest(1))) == (2**31 - 2, [1, 3], [2**31 - 1])


@pytest.mark.parametrize(
    ("name", "ordinal"),
    [
        ("web-0", 0),
        ("web-1-12", 12),
        ("web-03", None),
        ("web-", None),
        ("web-x", None),
        ("web", None),
        ("7", None),
    ],
)
def test_ordinal_of(name, ordinal):
    assert ordinal_of(name) == ordinal


MEMBERS = st.builds(Member, st.just(POD), st.sampled_from("ab"), st.none() | SMALL, st.booleans())


@given(st.lists(st.tuples(st.integers(0, 4), st.none() | MEMBERS)), st.integers(1, 6))
def test_the_member_index_agrees_with_a_scan(changes, min_ready):
    index, now = MemberIndex(), 12
    for ordinal, member in changes:
        index.put(ordinal, member)
    members = {ordinal: member for ordinal, member in dict(changes).items() if member}
    due = {i: m.ready_since + min_ready for i, m in members.items() if m.ready_since is not None}
    states = index.states("a", now, min_ready)
    assert set(states.present) == set(members)
    assert set(states.updated) == {i for i, member in members.items() if member.revision == "a"}
    assert set(states.stalled) == {i for i, member in members.items() if member.stalled}
    assert set(states.available) == {i for i in due if due[i] <= now}
    assert index.next_available_at(now, min_ready) == min((t for t in due.values() if t > now), default=None)
