"""Waits until workloads are ready, and explains those that are not."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from covey.api.cluster_state import ClusterState
from covey.api.errors import CoveyError
from covey.api.objects import Key, Obj, key_of
from covey.api.resources import PODS, Resource
from covey.api.terminal_text import printable
from covey.client.http import HttpClient
from covey.ops.cluster_reader import ClusterWatcher, watch_cluster
from covey.ops.conditions import WantedCondition
from covey.ops.lookup import find_object, resolve_reference
from covey.ops.min_uptime import MIN_UPTIME_SECONDS, just_started_without_probe
from covey.ops.readiness import WORKLOADS, readiness, resource_of, top_level_workloads

Workload = tuple[Resource, Key]


class TimedOut(CoveyError, TimeoutError):
    pass


async def network_settled(client: HttpClient) -> None:
    """Return once DNS, Services and faults reflect every write so far."""
    await client.get_raw("/readyz/network")


async def find_workload(client: HttpClient, reference: str, namespace: str) -> Workload:
    resource, obj = await find_object(client, reference, namespace)
    if resource not in WORKLOADS:
        raise CoveyError(
            f"only {', '.join(kind.plural for kind in WORKLOADS)} turn ready, not {resource.plural}"
        )
    return resource, key_of(obj)


async def wait_ready(
    client: HttpClient, workloads: Sequence[Workload] | None, timeout: float, namespace: str = ""
) -> None:
    """Wait for these workloads, or if None for all in `namespace` (by default, in every namespace)."""
    unready: list[Obj] = []

    def ready_or_failed(state: ClusterState) -> bool:
        chosen = (
            top_level_workloads(state) if workloads is None else [_get_or_raise(state, *w) for w in workloads]
        )
        results = [(obj, readiness(obj, state)) for obj in chosen]
        failed = [obj for obj, result in results if result.failed]
        unready[:] = failed or [obj for obj, result in results if not result.ready]
        return bool(failed) or not unready

    async def wait_until_stable(watcher: ClusterWatcher) -> None:
        while True:
            state = await watcher.until(ready_or_failed)
            if unready or not any(just_started_without_probe(pod, state.now) for pod in state.all(PODS)):
                return
            try:
                await asyncio.wait_for(
                    watcher.until(lambda s: not ready_or_failed(s) or bool(unready)), MIN_UPTIME_SECONDS
                )
            except TimeoutError:
                return

    headline = "a workload failed"
    async with watch_cluster(client, WORKLOADS, namespace) as watcher:
        try:
            await asyncio.wait_for(wait_until_stable(watcher), max(timeout, 0.001))
        except TimeoutError:
            headline = f"not ready after {timeout:g} s"
    if unready:
        from covey.ops.why.explain import explain_unready

        reasons = await explain_unready(client, [(resource_of(obj), key_of(obj)) for obj in unready])
        raise TimedOut(printable("\n".join([f"{headline}:", *map(str, reasons)])))
    await network_settled(client)


async def wait_for_condition(
    client: HttpClient, references: Sequence[str], condition: str, timeout: float, namespace: str
) -> None:
    """Wait until each of these objects exists and has the condition. They may be of any kind."""
    wanted = WantedCondition.parse(condition)
    if not references:
        raise CoveyError(f"name the objects that should have the condition {wanted.type}, as KIND/NAME")
    named = {text: await resolve_reference(client, text, namespace) for text in references}
    lacking: list[str] = []

    def all_have_it(state: ClusterState) -> bool:
        objects = {text: state.get(*place) for text, place in named.items()}
        gaps = {text: wanted.shortfall(obj) if obj else "does not exist" for text, obj in objects.items()}
        lacking[:] = [f"{text} {gap}" for text, gap in gaps.items() if gap]
        return not lacking

    async with watch_cluster(client, [resource for resource, _ in named.values()], namespace) as watcher:
        with suppress(TimeoutError):
            await asyncio.wait_for(watcher.until(all_have_it), max(timeout, 0.001))
    if lacking:
        raise TimedOut(printable("\n".join([f"no {condition} after {timeout:g} s:", *lacking])))
    await network_settled(client)


def _get_or_raise(state: ClusterState, resource: Resource, key: Key) -> Obj:
    obj = state.get(resource, key)
    if obj is None:
        raise CoveyError(f"{resource.singular}/{key.name} was deleted while covey waited for it")
    return obj
