"""Reads a `ClusterState`, either once by listing or after every change through informers."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from covey.api.cluster_state import ClusterState
from covey.api.errors import CoveyError, NotFound
from covey.api.name_syntax import dns_label_problem
from covey.api.objects import Obj
from covey.api.resources import DISAGGREGATED_SETS, NETWORK_POLICIES, Resource
from covey.api.selectors import Scope
from covey.client.interface import Client
from covey.reconcile.informers import SharedInformerFactory


def _scope(resource: Resource, namespace: str) -> Scope:
    """A policy in one namespace can deny the connections of a pod in another."""
    return Scope(namespace if resource.namespaced and resource != NETWORK_POLICIES else "")


async def read_cluster(client: Client, resources: Sequence[Resource], namespace: str = "") -> ClusterState:
    listings = await asyncio.gather(*(_list(client, resource, namespace) for resource in resources))
    return ClusterState({r: items or () for r, items in zip(resources, listings, strict=True)}, time.time())


async def _list(client: Client, resource: Resource, namespace: str) -> Sequence[Obj] | None:
    """Returns None for a kind that the cluster lacks, because an earlier release of covey started it."""
    try:
        return (await client.list(resource, _scope(resource, namespace))).items
    except NotFound:
        if resource.group == DISAGGREGATED_SETS.group:
            return None
        raise


class ClusterWatcher:
    """Evaluates a condition on the cluster after each change, like client-go's `watch.UntilWithSync`."""

    def __init__(
        self, informers: SharedInformerFactory, resources: Sequence[Resource], namespace: str
    ) -> None:
        self._informers = {
            resource: informers.of(resource, _scope(resource, namespace)) for resource in resources
        }
        self._changed = asyncio.Event()
        self._changed.set()
        for informer in self._informers.values():
            informer.on_change(lambda *_: self._changed.set())

    async def until(self, done: Callable[[ClusterState], bool | None]) -> ClusterState:
        """Call `done` with the state now and after changes, and return the first state that it accepts."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            began = time.process_time()
            state = ClusterState(
                {kind: informer.all() for kind, informer in self._informers.items()}, time.time()
            )
            if done(state):
                self._changed.set()
                return state
            # A check takes longer in a larger cluster, so pause in proportion and leave the cluster the CPU.
            await asyncio.sleep(4 * (time.process_time() - began))


@asynccontextmanager
async def watch_cluster(
    client: Client, resources: Sequence[Resource], namespace: str = ""
) -> AsyncIterator[ClusterWatcher]:
    """Run informers for these resources during the block, which is entered once they have synced."""
    if namespace and dns_label_problem(namespace):  # an informer would retry the refusal for ever
        raise CoveyError(f"{namespace!r} is not the name of a namespace")
    if DISAGGREGATED_SETS in resources and await _list(client, DISAGGREGATED_SETS, namespace) is None:
        resources = [resource for resource in resources if resource != DISAGGREGATED_SETS]
    informers = SharedInformerFactory(client)
    watcher = ClusterWatcher(informers, resources, namespace)
    task = asyncio.create_task(informers.run())
    try:
        await informers.synced()
        yield watcher
    finally:
        task.cancel()
        await asyncio.wait([task])
        with suppress(asyncio.CancelledError):
            task.result()
