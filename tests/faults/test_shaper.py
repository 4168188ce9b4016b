"""When a link's packets arrive."""

from random import Random

import pytest

from covey.faults.link.shaper import Link, Shape, Shaper

A, B, C = b"a", b"b", b"c"


def shaper(*shapes):
    made = Shaper(Random(1))
    made.configure([Link(str(number), shape, [({A}, {B, C})]) for number, shape in enumerate(shapes)])
    return made


def test_delays_add_up_and_only_in_the_links_direction():
    links = shaper(Shape(delay=1), Shape(delay=2))
    assert [links.arrival(A, B, 100, 10), links.arrival(B, A, 100, 10)] == [13, 10]


def test_jitter_stays_in_its_range_and_reorders_nothing():
    links = shaper(Shape(delay=1, jitter=0.5))
    delays = [links.arrival(A, B, 100, now) - now for now in range(0, 1000, 2)]
    assert 0.5 <= min(delays) < 0.55 < 1.45 < max(delays) <= 1.5
    burst = [links.arrival(A, B, 100, 2000) for _ in range(100)]
    assert burst == sorted(burst)


def test_losses_multiply():
    links = shaper(Shape(loss=0.5), Shape(loss=0.2))
    assert sum(bool(links.arrival(A, B, 100, 1)) for _ in range(10_000)) == pytest.approx(4000, rel=0.05)


def test_each_pair_has_the_rate_and_a_queue_that_fills():
    links = shaper(Shape(rate=8e6))
    passed = list(filter(None, (links.arrival(A, B, 1000, 0) for _ in range(1000))))
    assert passed[:2] == pytest.approx([0.001, 0.002])
    assert len(passed) == pytest.approx(250, abs=1)
    assert links.arrival(A, C, 1000, 0) == pytest.approx(0.001)


def test_a_healed_link_holds_up_no_later_packet():
    links = shaper(Shape(delay=100), Shape(delay=1))
    links.arrival(A, B, 100, 0)
    remaining = [Link("1", Shape(delay=1), [({A}, {B})])]
    assert links.configure(remaining) == {(A, B)}
    assert links.arrival(A, B, 100, 5) == 6
    assert links.configure(remaining) == set()
