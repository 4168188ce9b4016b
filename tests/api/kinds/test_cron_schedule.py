from datetime import datetime

import pytest

from covey.api.kinds.cronjob.schedule import parse_schedule


def at(text):
    return datetime.fromisoformat(f"{text}+00:00").timestamp()


@pytest.mark.parametrize(
    ("schedule", "zone", "times"),
    [
        ("*/20 * * * *", "", ["2026-01-01 23:40", "2026-01-02 00:00", "2026-01-02 00:20"]),
        ("50/5 3 ? * *", "", ["2026-01-01 03:50", "2026-01-01 03:55", "2026-01-02 03:50"]),
        ("@weekly", "", ["2026-01-04 00:00", "2026-01-11 00:00"]),
        ("0 0 * FEB mon-tue", "", ["2026-02-23 00:00", "2026-02-24 00:00", "2027-02-01 00:00"]),
        # A day of the month and a day of the week: either will do, even after a star with a step.
        (
            "0 0 */10 * 5",
            "",
            ["2026-01-01 00:00", "2026-01-02 00:00", "2026-01-09 00:00", "2026-01-11 00:00"],
        ),
        ("0 0 29 2 *", "", ["2024-02-29 00:00", "2028-02-29 00:00"]),
        ("0 9 * * *", "Asia/Kolkata", ["2026-01-01 03:30", "2026-01-02 03:30"]),
        # The hour that summer time skips never comes, and the one that it repeats comes twice.
        ("30 2 * * *", "Europe/Berlin", ["2026-03-28 01:30", "2026-03-30 00:30"]),
        ("30 2 * * *", "Europe/Berlin", ["2026-10-24 00:30", "2026-10-25 00:30", "2026-10-25 01:30"]),
        ("@every 1h30m", "", ["2026-01-01 00:07", "2026-01-01 01:37", "2026-01-01 03:07"]),
    ],
)
def test_consecutive_times(schedule, zone, times):
    parsed, (first, *rest) = parse_schedule(schedule, zone), map(at, times)
    for before, time in zip([first, *rest], rest, strict=False):
        assert parsed.first_after(before) == parsed.last_between(first, time) == time
        assert parsed.last_between(before, time - 0.5) is None


def test_a_date_that_never_comes():
    never = parse_schedule("0 0 30 2 *")
    assert never.first_after(0) is never.last_between(0, at("2026-01-01 00:00")) is None
