"""The benchmark's arithmetic and its command line. Nothing here is timed."""

import subprocess
import sys

import pytest

from bench.results import Check, Comparison
from tests.support.programs import ROOT


@pytest.mark.parametrize(
    ("more_is_better", "theirs", "ours", "cells"),
    [
        (False, [6, 8, 70], [2, 2], ("8 s (6 to 70)", "2 s", "4", "4", "yes")),
        (False, [7.9], [2], ("7.9 s", "2 s", "3.95", "4", "**no**")),
        (True, [1000], [5000], ("1,000 s", "5,000 s", "5", "4", "yes")),
        (True, [8], [2], ("8 s", "2 s", "0.25", "4", "**no**")),
    ],
)
def test_sides_are_compared_by_their_medians(more_is_better, theirs, ours, cells):
    comparison = Comparison("Work", "time", "s", 4, more_is_better)
    assert comparison.cells({"time": theirs}, {"time": ours}) == ("Work", *cells)


@pytest.mark.parametrize(("after", "met"), [([3, 3, 9], True), ([1, 3.1, 3.1], False)])
def test_growth_is_judged_by_medians(after, met):
    assert Check.growth("Work", "ms", [2], after, 1.5).met is met


def test_an_unknown_workload_is_refused_with_the_known_ones():
    done = subprocess.run([sys.executable, "-m", "bench", "x"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "no workload is named 'x': choose from start, " in done.stderr
