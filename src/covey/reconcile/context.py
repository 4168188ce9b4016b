"""What every controller and agent is given."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from covey.client.protocol import Client
from covey.reconcile.events import Recorder
from covey.reconcile.informers import Informers


class Component(Protocol):
    """Asks for its informers when built, and works in `run` until cancelled."""

    async def run(self) -> None: ...


class Context:
    def __init__(self, client: Client, now: Callable[[], float] = time.time) -> None:
        self.client = client
        self.now = now
        self.informers = Informers(client)
        self.events = Recorder(client, now)
        #: (controller, result), for metrics.
        self.passes: Counter[tuple[str, str]] = Counter()

    async def run(self, components: Iterable[Component]) -> None:
        """Run the components, from when the informers are full, until cancelled or until one fails."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.informers.run())
            group.create_task(self.events.run())
            await self.informers.synced()
            for component in components:
                group.create_task(component.run())
