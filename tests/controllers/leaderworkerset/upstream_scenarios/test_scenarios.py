"""Plays the integration scenarios. tests/slow/test_lws_scenarios.py plays the end-to-end ones."""

import re
from collections import Counter
from pathlib import Path

import pytest

from tests.controllers.leaderworkerset.upstream_scenarios import (
    admission_rows,
    controller_rows,
    e2e_rows,
    pod_rows,
    rollout_rows,
)
from tests.controllers.leaderworkerset.upstream_scenarios.cluster import play

DOCS = Path(__file__).parents[4] / "docs" / "leaderworkerset.md"
SUITES = {
    "Controller integration": [*controller_rows.ROWS, *rollout_rows.ROWS],
    "Defaults and validation": admission_rows.ROWS,
    "Pod webhook": pod_rows.ROWS,
    "End to end, and upgrade": e2e_rows.ROWS,
}
ROWS = [row for rows in SUITES.values() for row in rows]


@pytest.mark.parametrize(
    "row", [r for r in ROWS if r.steps and r not in e2e_rows.ROWS], ids=lambda row: row.title
)
async def test_scenario(client, caplog, row):
    await play(row, client, caplog, with_controllers=row not in admission_rows.ROWS)


def test_a_row_that_holds_checks_something():
    for row in ROWS:
        assert row.unlike or any(step.__module__.endswith(".checks") for step in row.steps), row.title


def test_the_published_counts_are_those_of_the_rows():
    section = DOCS.read_text().partition("## Upstream's tests")[2].partition("\n## ")[0]
    lines = re.findall(r"^\| ([^|]+) \| (\d+) \|(?: (\d+) \|)?", section, re.MULTILINE)
    published = {title: [int(number) for number in numbers if number] for title, *numbers in lines}
    suites = {**SUITES, "All": ROWS}
    counts = {title: [len(rows), sum(not row.unlike for row in rows)] for title, rows in suites.items()}
    reasons = Counter(row.unlike.value for row in ROWS if row.unlike)
    assert published == counts | {reason: [number] for reason, number in reasons.items()}
