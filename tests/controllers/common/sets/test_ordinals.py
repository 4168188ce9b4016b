"""`Ordinals`, compared with plain sets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.controllers.common.sets.ordinals import Ordinals, ordinal_of

SMALL = st.integers(0, 12)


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
