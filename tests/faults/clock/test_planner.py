import pytest

from covey.api.errors import CoveyError
from covey.faults.clock.planner import ClockFault, missed_warning, offsets_by_pod, read_offset
from covey.faults.target import Target

A, B = ({"metadata": {"name": name, "uid": name.upper()}} for name in "ab")


def fault(offset):
    return ClockFault.read({"spec": ClockFault.spec(Target("default", pod="a"), read_offset(offset))})


@pytest.mark.parametrize(("given", "shown"), [(3600, "+1h"), ("-1m30s", "-90s"), ("-250ms", "-250ms")])
def test_the_description_has_a_sign(given, shown):
    assert str(fault(given)) == f"clock a: {shown}"


@pytest.mark.parametrize(
    ("given", "cause"),
    [(0, "would not move"), ("1y", "not a time"), (float("nan"), "not a time"), ("-20000d", "50 years")],
)
def test_a_bad_offset_is_refused(given, cause):
    with pytest.raises(CoveyError, match=cause):
        read_offset(given)


def test_offsets_add_up():
    hits = [(fault(2), [A, B]), (fault(-2.5), [A]), (fault(-2), [B])]
    assert offsets_by_pod(hits) == {"A": -500_000_000, "B": 0}


def test_the_warning_names_programs_as_text():
    assert missed_warning([(A, ())]) == ""
    assert missed_warning([(A, ()), (B, {"x\x1b"})]).startswith(r"the clock of 'x\x1b' in b did not move")
