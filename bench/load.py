"""Measures covey when idle, with many real pods, and with clients that list nonstop or stop reading."""

import asyncio
import re
import time
from contextlib import closing
from itertools import pairwise

from bench import objects
from bench.api_steps import ServiceCreator, open_watchers, ready_replicas, until, watch_from_now
from bench.clusters import Parts, RunningCluster, covey
from bench.dnsperf import dnsperf
from bench.results import Check, number
from covey.api.objects import Key, Obj
from covey.api.resources import SERVICES, STATEFUL_SETS
from covey.client.http import HttpClient
from covey.client.pod_streams import LogOptions

REAL_PODS = 250
STORED = 30_000
_IDLE_SECONDS = 10
_LISTING_SECONDS = 10
_PROBE_LOGGER = """
import socket, time
server = socket.create_server(("", 8080))
while True:
    server.accept()[0].close()
    print(time.monotonic(), flush=True)
"""


async def real_pods() -> list[Check]:
    with covey(Parts.NODE) as cluster:
        async with cluster.client() as client:
            await client.create(STATEFUL_SETS, objects.stateful_set("few", 3))
            await until(client, STATEFUL_SETS, ready_replicas(3))
            few_idle, began = await _idle(cluster, 3), time.monotonic()
            await client.create(SERVICES, objects.service("many", headless=True))
            await client.create(STATEFUL_SETS, objects.stateful_set("many", REAL_PODS - 3))
            await until(client, STATEFUL_SETS, ready_replicas(REAL_PODS))
            elapsed = time.monotonic() - began
            many_idle = await _idle(cluster, REAL_PODS)
        running, memory = len(cluster.processes.running(*objects.SLEEP)), cluster.processes.memory_mib()
    found = f"{running} run, Ready in {number(elapsed)} s; {number(memory)} MiB"
    return [Check("Real pods at once", found, str(REAL_PODS), running == REAL_PODS), few_idle, many_idle]


async def _idle(cluster: RunningCluster, pods: int) -> Check:
    before = await cluster.processes.cpu_seconds_when_idle()
    await asyncio.sleep(_IDLE_SECONDS)
    percent = (cluster.processes.cpu_seconds() - before) / _IDLE_SECONDS * 100
    return Check(f"Idle CPU with {pods} pods", f"{percent:.2f}% of a core", "under 1%", percent < 1)


async def demanding_clients() -> list[Check]:
    with covey(Parts.NODE) as cluster:
        async with cluster.client() as client:
            services = ServiceCreator(client, cluster.processes)
            stalled = await _stall_a_watcher(cluster, client, services)
            return [*await _list_without_pause(cluster, client), stalled]


async def _stall_a_watcher(cluster: RunningCluster, client: HttpClient, services: ServiceCreator) -> Check:
    """Also stores the Services that are listed afterwards."""
    batch = 2500
    async with cluster.transport() as transport, open_watchers(transport, 1) as reader:

        async def ms_per_create() -> float:
            began, seen = time.monotonic(), reader.events
            await services.add(batch)
            await reader.received(seen + batch)
            return (time.monotonic() - began) / batch * 1000

        before = [await ms_per_create() for _ in range(3)]
        with closing(await transport.stream(SERVICES.path(""), await watch_from_now(transport))):
            after = [await ms_per_create() for _ in range(STORED // batch - 3)]
            metrics = (await client.get_raw("/metrics")).decode()
    work = "Time to create a Service and see it on a watch, once another watcher stops reading"
    check = Check.growth(work, "ms", before, after, 1.2)
    dropped = re.search(r"^apiserver_terminated_watchers_total 1\b", metrics, re.MULTILINE) is not None
    found = f"{check.found}; it was {'' if dropped else 'not '}disconnected"
    return Check(work, found, check.goal, check.met and dropped)


async def _list_without_pause(cluster: RunningCluster, client: HttpClient) -> list[Check]:
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    logger: Obj = {"image": "host", "command": ["python3", "-c", _PROBE_LOGGER], "readinessProbe": probe}
    await client.create(SERVICES, objects.service("asked", headless=True))
    await client.create(STATEFUL_SETS, objects.stateful_set("asked", 1))
    await client.create(STATEFUL_SETS, objects.stateful_set("probed", 1, **logger))
    await until(client, STATEFUL_SETS, ready_replicas(2))
    await cluster.processes.cpu_seconds_when_idle()
    began, lists = time.monotonic(), 0
    asking = asyncio.create_task(
        asyncio.to_thread(dnsperf, cluster, ["asked-0"], _LISTING_SECONDS, "-Q", "1000")
    )
    async with cluster.transport() as transport:
        while not asking.done():
            await transport.raw("GET", SERVICES.path(""))
            lists += 1
    ended, answers = time.monotonic(), asking.result()
    log = b"".join(
        [chunk async for chunk in await client.logs(Key("default", "probed-0"), "main", LogOptions())]
    )
    probes = [at for at in map(float, log.split()) if began < at < ended]
    gap = max(later - earlier for earlier, later in pairwise([began, *probes, ended]))
    during = f"during {lists} lists of {STORED:,} Services, back to back"
    return [
        Check(
            f"DNS at 1,000 queries a second, {during}",
            f"{answers.lost} lost; the slowest took {number(answers.slowest_ms)} ms",
            "none lost",
            not answers.lost,
        ),
        Check("A probe each second, meanwhile", f"at most {number(gap)} s apart", "none missed", gap < 2),
    ]
