"""The client, informers, event recorder and clock that all components of a process share."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from covey.api.resources import Resource
from covey.api.verbs import Transform
from covey.client.interface import Client
from covey.reconcile.events import EventRecorder
from covey.reconcile.informers import SharedInformerFactory


class Component(Protocol):
    """A controller or a node agent. It asks for its informers when built, and runs until cancelled."""

    async def run(self) -> None: ...


class Context:
    """The counterpart of kube-controller-manager's `ControllerContext`.

    `transforms` trim what informers cache. An embedded cluster has none: its informers share the store's
    objects."""

    def __init__(
        self,
        client: Client,
        now: Callable[[], float] = time.time,
        transforms: Mapping[Resource, Transform] | None = None,
    ) -> None:
        self.client = client
        self.now = now
        self.informers = SharedInformerFactory(client, transforms)
        self.events = EventRecorder(client, now)
        #: The number of reconciles by (controller, result), for metrics.
        self.reconcile_counts: Counter[tuple[str, str]] = Counter()

    async def run(self, components: Iterable[Component]) -> None:
        """Start the informers, wait for their caches to sync, then run the components until cancelled or
        until one fails."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.informers.run())
            group.create_task(self.events.run())
            await self.informers.synced()
            for component in components:
                group.create_task(component.run())
