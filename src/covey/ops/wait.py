"""Waiting until workloads are ready, and saying why when they are not."""

import asyncio
from collections.abc import Sequence

from covey.api.cluster_state import ClusterState
from covey.api.errors import CoveyError
from covey.api.objects import Key, Obj, key_of
from covey.api.resources import PODS, Resource
from covey.api.text import printable
from covey.client.http import HttpClient
from covey.ops.cluster_reader import Follower, following
from covey.ops.min_uptime import PROBATION, is_unproven
from covey.ops.readiness import WORKLOADS, readiness, resource_of, top_level_workloads
from covey.ops.references import find

Workload = tuple[Resource, Key]


class TimedOut(CoveyError, TimeoutError):
    pass


async def network_settled(client: HttpClient) -> None:
    """Returns once DNS, Services and faults reflect every write so far."""
    await client.get_raw("/readyz/network")


async def find_workload(client: HttpClient, reference: str, namespace: str) -> Workload:
    resource, obj = await find(client, reference, namespace)
    if resource not in WORKLOADS:
        raise CoveyError(
            f"only {', '.join(kind.plural for kind in WORKLOADS)} turn ready, not {resource.plural}"
        )
    return resource, key_of(obj)


async def wait_ready(
    client: HttpClient, workloads: Sequence[Workload] | None, timeout: float, namespace: str = ""
) -> None:
    """Wait for these workloads, or with None for all in `namespace`, or in the cluster."""
    lagging: list[Obj] = []

    def settled(state: ClusterState) -> bool:
        chosen = top_level_workloads(state) if workloads is None else [_named(state, *w) for w in workloads]
        results = [(obj, readiness(obj, state)) for obj in chosen]
        failed = [obj for obj, result in results if result.failed]
        lagging[:] = failed or [obj for obj, result in results if not result.ready]
        return bool(failed) or not lagging

    async def settle(follower: Follower) -> None:
        while True:
            state = await follower.until(settled)
            if lagging or not any(is_unproven(pod, state.now) for pod in state.all(PODS)):
                return
            try:
                await asyncio.wait_for(follower.until(lambda s: not settled(s) or bool(lagging)), PROBATION)
            except TimeoutError:
                return

    headline = "a workload failed"
    async with following(client, WORKLOADS, namespace) as follower:
        try:
            await asyncio.wait_for(settle(follower), max(timeout, 0.001))
        except TimeoutError:
            headline = f"not ready after {timeout:g} s"
    if lagging:
        from covey.ops.why.command import explain

        reasons = await explain(client, [(resource_of(obj), key_of(obj)) for obj in lagging])
        raise TimedOut(printable("\n".join([f"{headline}:", *map(str, reasons)])))
    await network_settled(client)


def _named(state: ClusterState, resource: Resource, key: Key) -> Obj:
    obj = state.get(resource, key)
    if obj is None:
        raise CoveyError(f"{resource.singular}/{key.name} was deleted while covey waited for it")
    return obj
