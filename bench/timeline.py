"""Measures what the timeline and the kept logs add to a pod's cost, and how soon the page opens."""

import asyncio
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from bench import objects
from bench.api_steps import create_all, ready_replicas, until
from bench.clusters import Parts, RunningCluster, covey
from bench.results import Check, number, summarize
from covey.api.objects import Key
from covey.api.resources import NODES, PODS, STATEFUL_SETS

ROUNDS = 20
_LOGS_A_LINE = ["sh", "-c", "echo started; exec sleep 86400"]
#: covey has no switch for its timeline, so the cluster without one gets this as its sitecustomize.py.
_HOOK = """
import os, sys
if "covey.embedded.init" in sys.orig_argv:
    from covey.embedded.timeline_recorder import TimelineRecorder
    from covey.kubelet.container import logs

    async def nothing(*_):
        pass

    if os.environ["BENCH_TIMELINE"] == "off":
        TimelineRecorder.run = logs.archive_logs = nothing
"""


async def timeline() -> list[Check]:
    return [await _added_cost(Parts.NODE, "real", 30), await _added_cost(Parts.CONTROLLERS, "simulated", 500)]


async def _added_cost(parts: Parts, kind: str, pods: int) -> Check:
    """The two clusters work at once, and each round gives a ratio, so that a noisy machine cancels out."""
    with _cluster(parts, "off") as without, _cluster(parts, "on") as with_it:
        costs: dict[RunningCluster, list[float]] = {without: [], with_it: []}
        for cluster in costs if parts is Parts.CONTROLLERS else ():
            async with cluster.client() as client:
                await create_all(client, NODES, (objects.node(f"node-{n}") for n in range(10)))
        for turn in range(ROUNDS + 1):
            order = (without, with_it) if turn % 2 else (with_it, without)
            measured = await asyncio.gather(*(_ms_per_pod(cluster, pods) for cluster in order))
            for cluster, cost in zip(order, measured, strict=True):
                costs[cluster].append(cost)
        if (without.directory / "history").exists() or not (with_it.directory / "history").exists():
            raise RuntimeError("only one of the two clusters should have kept a timeline")
    before, after = costs[without][1:], costs[with_it][1:]  # the first round warms up
    ratio = median(one / other for one, other in zip(after, before, strict=True))
    work = f"CPU for a {kind} pod's start and deletion, without the timeline and then with it"
    found = f"{summarize(before, 'ms')}, then {summarize(after, 'ms')}: {number(ratio)} times"
    return Check(work, found, "under 1.05 times", ratio < 1.05)


@contextmanager
def _cluster(parts: Parts, switch: str) -> Iterator[RunningCluster]:
    with TemporaryDirectory(prefix="bench-") as hook:
        Path(hook, "sitecustomize.py").write_text(_HOOK)
        with patch.dict(os.environ, PYTHONPATH=hook, BENCH_TIMELINE=switch), covey(parts) as cluster:
            yield cluster


async def _ms_per_pod(cluster: RunningCluster, pods: int) -> float:
    async with cluster.client() as client:
        before = cluster.processes.cpu_seconds()
        await client.create(STATEFUL_SETS, objects.stateful_set("set", pods, command=_LOGS_A_LINE))
        await until(client, STATEFUL_SETS, ready_replicas(pods))
        await client.delete(STATEFUL_SETS, Key("default", "set"))
        await until(client, PODS, lambda left: not left)
        return (await cluster.processes.cpu_seconds_when_idle() - before) / pods * 1000


async def page() -> list[Check]:
    from tests.ops.timeline.samples import large_page
    from tests.slow.evidence.browser import chromium

    work, goal = "Opening the timeline page with 100 pods and 100,000 lines, in Chromium", "within 2 s"
    if not shutil.which("chromium"):
        return [Check(work, "chromium is not installed", goal, False)]
    with TemporaryDirectory(prefix="bench-") as scratch:
        (path := Path(scratch, "timeline.html")).write_bytes(large_page())
        seconds = []
        for attempt in range(5):
            with chromium(Path(scratch, str(attempt))) as browser:
                seconds.append(browser.open(path) / 1000)
    return [Check(work, summarize(seconds, "s"), goal, median(seconds) <= 2)]
