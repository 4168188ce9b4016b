"""Cuts every command in every way. CUT_POINTS=20 tries 20 steps for each way."""

import os

import pytest

from tests.e2e.interruption.harness import staged, sweep
from tests.e2e.interruption.scenarios import SCENARIOS, WithCluster


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("scenario_class", SCENARIOS, ids=lambda each: each.__name__)
def test_running_it_again_finishes_the_job(tmp_path, scenario_class):
    points = int(os.environ.get("CUT_POINTS", 1 if issubclass(scenario_class, WithCluster) else 2))
    with staged(scenario_class, tmp_path) as scenario:
        hit = sweep(scenario, points)
    print(*hit, sep="\n")
    assert len(hit) > len(scenario.ways) / 2
