"""Reading the cluster once, or each time it changes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from covey.api.cluster_state import ClusterState
from covey.api.errors import CoveyError
from covey.api.resources import Resource
from covey.api.selectors import Scope
from covey.api.syntax import dns_label_problem
from covey.client.protocol import Client
from covey.reconcile.informers import Informers


def _scope(resource: Resource, namespace: str) -> Scope:
    return Scope(namespace if resource.namespaced else "")


async def read_cluster(client: Client, resources: Sequence[Resource], namespace: str = "") -> ClusterState:
    listings = await asyncio.gather(*(client.list(r, _scope(r, namespace)) for r in resources))
    return ClusterState(
        {r: listing.items for r, listing in zip(resources, listings, strict=True)}, time.time()
    )


class Follower:
    def __init__(self, informers: Informers, resources: Sequence[Resource], namespace: str) -> None:
        self._followed = {
            resource: informers.of(resource, _scope(resource, namespace)) for resource in resources
        }
        self._changed = asyncio.Event()
        self._changed.set()
        for informer in self._followed.values():
            informer.on_change(lambda *_: self._changed.set())

    async def until(self, done: Callable[[ClusterState], bool | None]) -> ClusterState:
        """Show `done` the cluster now and after changes, until it says yes."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            began = time.process_time()
            state = ClusterState(
                {kind: informer.all() for kind, informer in self._followed.items()}, time.time()
            )
            if done(state):
                self._changed.set()
                return state
            # Looking costs what the cluster holds: leave most of the CPU to the cluster itself.
            await asyncio.sleep(4 * (time.process_time() - began))


@asynccontextmanager
async def following(
    client: Client, resources: Sequence[Resource], namespace: str = ""
) -> AsyncIterator[Follower]:
    if namespace and dns_label_problem(namespace):  # an informer would retry the refusal for ever
        raise CoveyError(f"{namespace!r} is not the name of a namespace")
    informers = Informers(client)
    follower = Follower(informers, resources, namespace)
    task = asyncio.create_task(informers.run())
    try:
        await informers.synced()
        yield follower
    finally:
        task.cancel()
        await asyncio.wait([task])
        with suppress(asyncio.CancelledError):
            task.result()
