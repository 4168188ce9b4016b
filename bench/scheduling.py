"""Compares the CPU cost of creating and binding pods, and measures how covey's grows with their number."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from bench import objects
from bench.api_steps import ServiceCreator, create_all, ready_replicas, until
from bench.clusters import Parts, RunningCluster, Starter, covey
from bench.results import Check, Comparison, Measurements
from covey.api.objects import Obj, dig
from covey.api.pods import node_of
from covey.api.resources import LEADER_WORKER_SETS, NODES, PODS, STATEFUL_SETS, Resource
from covey.client.http import HttpClient

NODE_COUNT, POD_COUNT = 50, 500
GROUP_SIZE = 8
ROUNDS = 3
COMPARISONS = (Comparison(f"CPU for {POD_COUNT} pods created and bound", "cpu", "s", 3),)


@asynccontextmanager
async def _with_nodes(start: Starter) -> AsyncIterator[tuple[RunningCluster, HttpClient]]:
    with start(Parts.CONTROLLERS) as cluster:
        async with cluster.client() as client:
            await create_all(client, NODES, (objects.node(f"node-{n}") for n in range(NODE_COUNT)))
            yield cluster, client


def _all_created(sets: Collection[Obj]) -> bool:
    return any(dig(each, "status", "replicas") == POD_COUNT for each in sets)


async def measure(start: Starter, into: Measurements) -> None:
    async with _with_nodes(start) as (cluster, client):
        before = await cluster.processes.cpu_seconds_when_idle()
        await client.create(STATEFUL_SETS, objects.stateful_set("many", POD_COUNT))
        await until(client, STATEFUL_SETS, _all_created)
        into["cpu"].append(await cluster.processes.cpu_seconds_when_idle() - before)
        if (bound := sum(bool(node_of(pod)) for pod in (await client.list(PODS)).items)) != POD_COUNT:
            raise RuntimeError(f"the cluster fell quiet with {bound} pods bound")


async def _cost_per_pod(resource: Resource, workload: Obj, pods: int) -> float:
    async with _with_nodes(covey) as (cluster, client):
        before = await cluster.processes.cpu_seconds_when_idle()
        await client.create(resource, workload)
        await until(client, resource, ready_replicas(workload["spec"]["replicas"]))
        return (await cluster.processes.cpu_seconds_when_idle() - before) / pods * 1000


async def _pod_growth(
    work: str, resource: Resource, make: Callable[[int], Obj], few: int, size: int
) -> Check:
    costs = [await _cost_per_pod(resource, make(n), n * size) for n in (few, few * 10) * ROUNDS]
    return Check.growth(work, "ms", costs[::2], costs[1::2], 1.5)


async def grow_pods() -> list[Check]:
    work = "CPU per pod, from 500 to 5,000 simulated pods"
    return [await _pod_growth(work, STATEFUL_SETS, lambda n: objects.stateful_set("many", n), 500, 1)]


async def grow_groups() -> list[Check]:
    def make(groups: int) -> Obj:
        return objects.leader_worker_set("many", groups, GROUP_SIZE)

    work = f"CPU per pod, from 50 to 500 groups of {GROUP_SIZE} with a Service each"
    return [await _pod_growth(work, LEADER_WORKER_SETS, make, 50, GROUP_SIZE)]


async def grow_cluster_ips() -> list[Check]:
    with covey(Parts.API) as cluster:
        async with cluster.client() as client:
            services = ServiceCreator(client, cluster.processes)
            first = [await services.cost(200, headless=False) for _ in range(5)]
            await services.add(8000, headless=False)
            last = [await services.cost(200, headless=False) for _ in range(5)]
    work = "CPU per ClusterIP allocated, from the first 1,000 to the last of 10,000"
    return [Check.growth(work, "ms", first, last, 1.2)]
