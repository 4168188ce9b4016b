"""Upstream LeaderWorkerSet's end-to-end scenarios, restated."""

import pytest

from tests.controllers.leaderworkerset.upstream_scenarios.cluster import play
from tests.controllers.leaderworkerset.upstream_scenarios.e2e_rows import ROWS


@pytest.mark.parametrize("row", [row for row in ROWS if row.steps], ids=lambda row: row.title)
async def test_scenario(client, caplog, row):
    await play(row, client, caplog)
