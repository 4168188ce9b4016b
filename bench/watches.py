"""Many headless Services under many watchers, on both sides."""

import time

from bench.api_steps import ServiceCreator, open_watchers
from bench.clusters import Parts, Starter
from bench.results import Check, Comparison, Measurements
from covey.api.objects import Key
from covey.api.resources import SERVICES
from covey.client.transport import Transport

STORED, WITH_ADDRESSES = 30_000, 100
SELECTIVE, UNFILTERED = 7_000, 1_000
SELECTOR = "spec.clusterIP!=None"
ROUNDS = 1  # the samples come from one cluster, which is slow to fill
_SAMPLES = 5
#: Writes in flight. kube-apiserver wakes each watcher once for all that are queued, so a burst suits it best.
_BURST = 64
COMPARISONS = (
    Comparison(
        f"CPU per headless Service created, with {STORED:,} stored "
        f"and {SELECTIVE:,} watchers on `{SELECTOR}`",
        "watched",
        "ms",
        10,
    ),
    Comparison("Memory in that run (PSS)", "memory", "MiB", 4),
    Comparison("List with that selector", "list", "ms", 40),
    Comparison("That list, with no watchers, just after a change to it", "changed list", "ms", 15),
    Comparison(f"CPU per create with {UNFILTERED:,} unfiltered watchers", "unfiltered", "ms", 4),
)


async def measure(start: Starter, into: Measurements) -> None:
    with start(Parts.API) as cluster:
        async with cluster.client() as client, cluster.transport() as transport:
            services = ServiceCreator(client, cluster.processes)
            await services.add(WITH_ADDRESSES - 2, headless=False)  # `kubernetes` and one below make the rest
            await services.add(STORED)
            into["unwatched"] += [await services.cost(500, writers=_BURST) for _ in range(_SAMPLES)]
            async with open_watchers(transport, SELECTIVE, SELECTOR) as watcher_set:
                for _ in range(_SAMPLES):
                    into["watched"].append(await services.cost(500, writers=_BURST))
                    into["memory"].append(cluster.processes.memory_mib())
                await services.add(1, headless=False)
                await watcher_set.received(1)
                await cluster.processes.cpu_seconds_when_idle()
                into["list"] += [await _list_ms(transport) for _ in range(21)]
            await cluster.processes.cpu_seconds_when_idle()
            for sample in range(21):
                label = {"metadata": {"labels": {"sample": str(sample)}}}
                await client.patch(SERVICES, Key("default", "s0"), label)
                into["changed list"].append(await _list_ms(transport))
            async with open_watchers(transport, UNFILTERED) as watcher_set:
                for sample in range(1, _SAMPLES + 1):
                    into["unfiltered"].append(await services.cost(50))
                    await watcher_set.received(50 * sample)


def checks(covey: Measurements) -> list[Check]:
    work = f"CPU per headless Service created, from no watchers to those {SELECTIVE:,}"
    return [Check.growth(work, "ms", covey["unwatched"], covey["watched"], 1.2)]


async def _list_ms(transport: Transport) -> float:
    """With resourceVersion 0, which lets Kubernetes answer from its cache."""
    began = time.monotonic()
    body = await transport.raw(
        "GET", SERVICES.path(""), [("fieldSelector", SELECTOR), ("resourceVersion", "0")]
    )
    elapsed = time.monotonic() - began
    if (listed := len(transport.decode(body)["items"])) != WITH_ADDRESSES:
        raise RuntimeError(f"the list holds {listed} Services, not {WITH_ADDRESSES}")
    return elapsed * 1000
