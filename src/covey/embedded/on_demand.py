"""Starts a controller when its first object appears, so that other clusters pay nothing for it."""

import asyncio
from pkgutil import resolve_name
from typing import Any

from covey.api.resources import Resource
from covey.reconcile.context import Context


class OnDemand:
    def __init__(self, context: Context, resource: Resource, class_path: str, *arguments: object) -> None:
        """The controller's class takes the context, and then `arguments`."""
        self.class_path = class_path
        self._context, self._arguments = context, arguments
        self._controller: Any = None
        self._needed, self._started = asyncio.Event(), asyncio.Event()
        context.informers.of(resource).on_change(lambda _old, _new: self._needed.set())

    async def run(self) -> None:
        await self._needed.wait()
        self._controller = resolve_name(self.class_path)(self._context, *self._arguments)
        await self._context.informers.synced()
        self._started.set()
        await self._controller.run()

    async def settled(self) -> None:
        """For a controller that has `settled`. It also waits for one that is due to start."""
        if self._needed.is_set():
            await self._started.wait()
            await self._controller.settled()
