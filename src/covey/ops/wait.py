"""Waits until workloads are ready, and explains those that are not."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from covey.api.cluster_state import ClusterState
from covey.api.errors import CoveyError, NotFound
from covey.api.objects import Key, Obj, dig, key_of, uid_of
from covey.api.pods import container_statuses, is_ready
from covey.api.resources import LEADER_WORKER_SETS, PODS, STATEFUL_SETS, Resource
from covey.api.terminal_text import printable
from covey.client.http import HttpClient
from covey.ops.cluster_reader import ClusterWatcher, read_cluster, watch_cluster
from covey.ops.conditions import WantedCondition
from covey.ops.lookup import find_object, resolve_reference
from covey.ops.min_uptime import MIN_UPTIME_SECONDS, just_started_without_probe
from covey.ops.names import display_name
from covey.ops.readiness import WORKLOADS, readiness, resource_of, set_that_keeps, top_level_workloads
from covey.ops.timeline.reader import read_restart_loops

Workload = tuple[Resource, Key]
#: Returns the UIDs of the workloads that a wait leaves out, given each state in turn.
Excuse = Callable[[ClusterState], Collection[str]]
_SETS = (STATEFUL_SETS, LEADER_WORKER_SETS)


class TimedOut(CoveyError, TimeoutError):
    pass


async def network_settled(client: HttpClient) -> None:
    """Return once DNS, Services and faults reflect every write so far."""
    await client.get_raw("/readyz/network")


async def find_workload(client: HttpClient, reference: str, namespace: str) -> Workload:
    """A pod need not exist just now, if a set is going to make it."""
    try:
        resource, obj = await find_object(client, reference, namespace)
    except NotFound:
        resource, key = await resolve_reference(client, reference, namespace)
        if resource == PODS and set_that_keeps(key, await read_cluster(client, _SETS, namespace)):
            return resource, key
        raise
    if resource not in WORKLOADS:
        raise CoveyError(
            f"only {', '.join(kind.plural for kind in WORKLOADS)} turn ready, not {resource.plural}"
        )
    return resource, key_of(obj)


def earlier_failures(applied: Sequence[Obj], warn: Callable[[str], None]) -> Excuse:
    """Excuse, with a warning, what has already failed for good and is not among `applied`."""
    own, is_first = set(map(uid_of, applied)), True
    excused: set[str] = set()

    def excuse(state: ClusterState) -> set[str]:
        nonlocal is_first
        for obj in top_level_workloads(state):
            is_earlier = is_first or _ended_with_the_cluster(obj)
            if (
                is_earlier
                and uid_of(obj) not in own
                and uid_of(obj) not in excused
                and readiness(obj, state).failed
            ):
                excused.add(uid_of(obj))
                name = display_name(obj)
                warn(f"{name} failed before this command, which did not apply it and does not wait for it")
        is_first = False
        return excused

    return excuse


def _ended_with_the_cluster(obj: Obj) -> bool:
    """Such a pod's phase may turn Failed a moment after the cluster resumes."""
    return any(dig(s, "state", "terminated", "reason") == "Unknown" for s in container_statuses(obj))


async def wait_ready(
    client: HttpClient,
    workloads: Sequence[Workload] | None,
    timeout: float,
    namespace: str = "",
    *,
    excuse: Excuse | None = None,
) -> None:
    """Wait for these workloads, or if None for all in `namespace` (by default, in every namespace)."""
    waiter, headline = _Waiter(client, workloads, excuse), "a workload failed"
    async with watch_cluster(client, WORKLOADS, namespace) as watcher:
        try:
            await asyncio.wait_for(waiter.until_stable(watcher), max(timeout, 0.001))
        except TimeoutError:
            headline = f"not ready after {timeout:g} s"
    if unready := waiter.unready or waiter.looping:
        from covey.ops.why.explain import explain_unready

        reasons = await explain_unready(client, [(resource_of(obj), key_of(obj)) for obj in unready])
        raise TimedOut(printable("\n".join([f"{headline}:", *map(str, reasons)])))
    await network_settled(client)


class _Waiter:
    def __init__(
        self, client: HttpClient, workloads: Sequence[Workload] | None, excuse: Excuse | None
    ) -> None:
        self._client, self._workloads, self._began = client, workloads, time.time()
        self._excuse = excuse
        self._chosen: list[Obj] = []
        self.unready: list[Obj] = []
        #: Workloads that are ready, with a container that has yet to outlast the runs in which it crashed.
        self.looping: list[Obj] = []

    async def until_stable(self, watcher: ClusterWatcher) -> None:
        """Returns once all have stayed ready for long enough, or one has failed for good."""
        while True:
            state = await watcher.until(self._ready_or_failed)
            if self.unready:
                return
            is_new = any(just_started_without_probe(pod, state.now) for pod in state.all(PODS))
            seconds = max(await self._seconds_left_of_loops(state), MIN_UPTIME_SECONDS if is_new else 0)
            if not seconds:
                return
            try:
                await asyncio.wait_for(
                    watcher.until(lambda s: not self._ready_or_failed(s) or bool(self.unready)), seconds
                )
            except TimeoutError:
                # The watch may have merged a crash and the restart into no change at all.
                if not await self._seconds_left_of_loops(state):
                    return

    def _ready_or_failed(self, state: ClusterState) -> bool:
        missing = []
        excused = self._excuse(state) if self._excuse else ()
        if self._workloads is None:
            self._chosen = [obj for obj in top_level_workloads(state) if uid_of(obj) not in excused]
        else:
            found = {workload: state.get(*workload) for workload in self._workloads}
            self._chosen = [obj for obj in found.values() if obj]
            missing = [_set_of_missing_pod(state, *workload) for workload, obj in found.items() if not obj]
        results = [(obj, readiness(obj, state)) for obj in self._chosen]
        failed = [obj for obj, result in results if result.failed]
        self.unready = failed or [*(obj for obj, result in results if not result.ready), *missing]
        return bool(failed) or not self.unready

    async def _seconds_left_of_loops(self, state: ClusterState) -> float:
        loops = await read_restart_loops(self._client)
        awaited = [loop for loop in loops if loop.delays_wait(self._began)]
        now, left, self.looping = time.time(), 0.0, []
        for obj in self._chosen if awaited else ():
            pods = [obj] if obj["kind"] == "Pod" else state.pods_of(obj)
            running = {key_of(pod) for pod in pods if is_ready(pod)} if obj["kind"] != "CronJob" else set()
            if own := [loop for loop in awaited if Key(loop.namespace, loop.pod) in running]:
                self.looping.append(obj)
                left = max(left, MIN_UPTIME_SECONDS, *((loop.over_at or now) - now for loop in own))
        return left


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


def _set_of_missing_pod(state: ClusterState, resource: Resource, missing: Key) -> Obj:
    if resource != PODS or (owner := set_that_keeps(missing, state)) is None:
        raise CoveyError(f"{resource.singular}/{missing.name} was deleted while covey waited for it")
    return owner
