"""Runs an informer for every resource that the server stores, as CRDs are added and removed. Upstream's
counterpart is the garbage collector's set of monitors."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from functools import partial

from covey.api.errors import ApiError
from covey.api.objects import Key, Obj
from covey.api.resources import BUILT_IN, CRDS, EVENTS, Resource
from covey.reconcile.context import Context
from covey.reconcile.informers import Informer

log = logging.getLogger(__name__)

OnChange = Callable[[Resource, Obj | None, Obj | None], None]


class DynamicInformers:
    """Events are not watched: they own nothing, and they are most of the traffic."""

    def __init__(
        self, context: Context, on_change: OnChange, on_new_kind: Callable[[], None] = lambda: None
    ) -> None:
        self._client = context.client
        self._on_change = on_change
        self._on_new_kind = on_new_kind
        self._informers: dict[tuple[str, str], Informer] = {}
        self._custom_tasks: dict[Resource, asyncio.Task[None]] = {}
        self._needs_discovery = asyncio.Event()
        self._needs_discovery.set()
        #: Clear while some resource may have objects that have not been reported.
        self.complete = asyncio.Event()
        self._context = context
        for resource in BUILT_IN:
            if resource != EVENTS:
                self._informers[resource.group, resource.kind] = context.informers.of(resource)

    def informer(self, group: str, kind: str) -> Informer | None:
        return self._informers.get((group, kind))

    async def run(self) -> None:
        for informer in self._informers.values():
            informer.on_change(partial(self._on_change, informer.resource))
        self._context.informers.of(CRDS).on_change(lambda _old, _new: self._needs_discovery.set())
        async with asyncio.TaskGroup() as group:
            while True:
                await self._needs_discovery.wait()
                self._needs_discovery.clear()
                try:
                    served = await self._client.resources()
                except ApiError as error:
                    log.warning("discovering resources: %s", error)
                    asyncio.get_running_loop().call_later(1, self._needs_discovery.set)
                else:
                    await self._sync_informers(served, group)

    async def _sync_informers(self, served: Iterable[Resource], group: asyncio.TaskGroup) -> None:
        """Stop the informers of resources that are no longer served, and start those of new ones."""
        wanted = {each for each in served if each not in BUILT_IN and each.id != "events.events.k8s.io"}
        for resource in self._custom_tasks.keys() - wanted:
            self._custom_tasks.pop(resource).cancel()
            last_seen = self._informers.pop((resource.group, resource.kind)).all()
            # If the CRD still exists, only its served versions have changed, and the objects remain.
            if self._context.informers.of(CRDS).get(Key("", resource.id)) is None:
                for obj in last_seen:
                    self._on_change(resource, obj, None)
        added = []
        for resource in wanted - self._custom_tasks.keys():
            # Not a shared informer: this one stops when its CRD is deleted, and shared ones must not.
            informer = self._informers[resource.group, resource.kind] = Informer(self._client, resource)
            informer.on_change(partial(self._on_change, resource))
            self._custom_tasks[resource] = group.create_task(informer.run())
            added.append(group.create_task(informer.synced.wait()))
        if added:
            self.complete.clear()
            # Bounded, since a resource that cannot be listed must not stop work on the others.
            _, unsynced = await asyncio.wait(added, timeout=5)
            for task in unsynced:
                task.cancel()
            self._on_new_kind()
        self.complete.set()
