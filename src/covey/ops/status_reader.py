"""Reads what `covey status` shows: the cluster's objects, and the restart loops that those may hide."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import orjson

from covey.api.cluster_state import ClusterState
from covey.api.errors import ApiError
from covey.api.objects import Key
from covey.api.pods import container_statuses, is_finished
from covey.api.resources import PODS
from covey.api.well_known import HOST_IMAGE, STALE_PODS_ROUTE
from covey.client.http import HttpClient
from covey.ops.cluster_reader import read_cluster
from covey.ops.status import LOOPS_WITH_LINES, OVERVIEW_RESOURCES, Overview, RestartLoopView, overview
from covey.ops.timeline.reader import read_last_lines, read_restart_loops
from covey.ops.timeline.restart_loops import RestartLoop

_MAX_LINE_WIDTH = 240
#: A loop ends by lasting, which changes no object.
_RECHECK_SECONDS = 1


async def read_overview(client: HttpClient) -> Overview:
    state = await read_cluster(client, OVERVIEW_RESOURCES)
    return overview(state, await _read_loops(client, state), await _read_stale(client, state))


class OverviewFollower:
    """Turns each new state into an overview, skipping those that a newer one overtakes."""

    def __init__(self, client: HttpClient, on_overview: Callable[[Overview], None]) -> None:
        self._client, self._on_overview = client, on_overview
        self._state = ClusterState({}, 0)
        self._changed = asyncio.Event()

    def update(self, state: ClusterState) -> None:
        self._state = state
        self._changed.set()

    async def run(self) -> None:
        loops: list[RestartLoopView] = []
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS if loops else None):
                    await self._changed.wait()
            self._changed.clear()
            with suppress(ApiError):  # the cluster is stopping
                loops = await _read_loops(self._client, self._state)
            stale = await _read_stale(self._client, self._state)
            self._on_overview(overview(self._state, loops, stale))


async def _read_stale(client: HttpClient, state: ClusterState) -> set[str]:
    statuses = (status for pod in state.all(PODS) for status in container_statuses(pod))
    if any(status.get("imageID", "") not in ("", HOST_IMAGE) for status in statuses):
        with suppress(ApiError):  # the cluster is stopping, or an earlier release started it
            return set(orjson.loads(await client.post_and_wait(STALE_PODS_ROUTE, {}))["uids"])
    return set()


async def _read_loops(client: HttpClient, state: ClusterState) -> list[RestartLoopView]:
    def is_current(loop: RestartLoop) -> bool:
        if pod := state.get(PODS, Key(loop.namespace, loop.pod)):
            return not is_finished(pod) or loop.is_in_group
        return loop.is_in_group

    loops = sorted(filter(is_current, await read_restart_loops(client)), key=RestartLoop.culprit_first)
    return [
        _view(loop, await read_last_lines(client, loop) if index < LOOPS_WITH_LINES else [])
        for index, loop in enumerate(loops)
    ]


def _view(loop: RestartLoop, lines: list[str]) -> RestartLoopView:
    return {
        "namespace": loop.namespace,
        "pod": loop.pod,
        "container": loop.container,
        "crashes": loop.crashes,
        "exitCode": loop.exit_code,
        "description": str(loop),
        "lastLines": [line[:_MAX_LINE_WIDTH] for line in lines],
    }
