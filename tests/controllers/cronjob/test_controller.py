import time

import pytest

from covey.api.objects import name_of, parse_time
from covey.api.resources import CRON_JOBS, JOBS
from covey.controllers.cronjob.controller import CronJobController
from covey.reconcile.context import Context
from tests.support.objects import template
from tests.support.waiting import running

HOUR = 3600


class Hourly:
    """An hourly CronJob, and a clock that the test moves. Nothing runs its Jobs."""

    def __init__(self, plane):
        self.plane, self.now = plane, time.time()
        self.first = (self.now + 5) // HOUR * HOUR + HOUR

    async def create(self, **spec):
        job = {"metadata": {"labels": {"a": "b"}}, "spec": {"template": template("x", restartPolicy="Never")}}
        await self.plane.make(CRON_JOBS, "backup", spec={"schedule": "@hourly", "jobTemplate": job, **spec})

    async def reach(self, hour, seconds=0, **spec):
        self.now = self.first + hour * HOUR + seconds
        await self.plane.patch(CRON_JOBS, "backup", metadata={"labels": {"now": str(self.now)}}, spec=spec)

    def name(self, hour):
        return f"backup-{int(self.first + hour * HOUR) // 60}"

    async def has_jobs(self, *hours):
        return await self.plane.until_all(
            JOBS, lambda jobs: list(map(name_of, jobs)) == list(map(self.name, hours))
        )

    async def finish(self, hour, end="Complete"):
        status = {"conditions": [{"type": end, "status": "True"}]}
        if end == "Complete":
            status["completionTime"] = f"2026-01-01T0{hour}:00:00Z"
        await self.plane.patch(JOBS, self.name(hour), "status", status=status)


@pytest.fixture
async def hourly(idle_control_plane):
    hourly = Hourly(idle_control_plane)
    context = Context(idle_control_plane.client, lambda: hourly.now)
    async with running(context, CronJobController(context)):
        yield hourly


async def test_only_the_latest_missed_time_runs_and_history_is_pruned(hourly):
    await hourly.create(successfulJobsHistoryLimit=1, failedJobsHistoryLimit=0)
    await hourly.reach(1, 30)
    [job] = await hourly.has_jobs(1)
    assert job["metadata"]["labels"] == {"a": "b"}
    stamp = job["metadata"]["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"]
    assert parse_time(stamp) == hourly.first + HOUR
    for hour in (2, 3):
        await hourly.reach(hour)
        await hourly.has_jobs(*range(1, hour + 1))
    await hourly.plane.until(CRON_JOBS, "backup", lambda c: len(c["status"].get("active", ())) == 3)
    for hour, end in ((1, "Complete"), (2, "Complete"), (3, "Failed")):
        await hourly.finish(hour, end)
    await hourly.has_jobs(2)
    status = (await hourly.plane.get(CRON_JOBS, "backup"))["status"]
    assert (status.get("active"), status["lastSuccessfulTime"]) == (None, "2026-01-01T02:00:00Z")
    assert await hourly.plane.events("SawCompletedJob")


async def test_forbid_waits_for_the_last_job_and_replace_deletes_it(hourly):
    await hourly.create(concurrencyPolicy="Forbid")
    await hourly.reach(0)
    await hourly.has_jobs(0)
    await hourly.reach(1)
    await hourly.plane.events("JobAlreadyActive")
    await hourly.has_jobs(0)
    await hourly.finish(0)
    await hourly.has_jobs(0, 1)
    await hourly.reach(2, concurrencyPolicy="Replace")
    await hourly.has_jobs(0, 2)


@pytest.mark.parametrize("obstacle", [{"suspend": True}, {"startingDeadlineSeconds": 10}])
async def test_a_time_is_skipped(hourly, obstacle):
    await hourly.create(**obstacle)
    await hourly.reach(0, 11)
    await hourly.plane.make(
        CRON_JOBS,
        "later",
        spec={
            **(await hourly.plane.get(CRON_JOBS, "backup"))["spec"],
            "suspend": False,
            "startingDeadlineSeconds": 11,
        },
    )
    await hourly.plane.until_all(JOBS, bool)  # so the controller has seen the first CronJob at this time too
    await hourly.plane.delete(CRON_JOBS, "later")
    await hourly.reach(1, 10, suspend=False)
    await hourly.plane.until(CRON_JOBS, "backup", lambda c: c["status"].get("active"))
    assert [name for name in map(name_of, await hourly.plane.list(JOBS)) if "backup" in name] == [
        hourly.name(1)
    ]
