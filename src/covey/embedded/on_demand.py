"""Starts a controller when its first object appears, so that other clusters pay nothing for it."""

import asyncio
from pkgutil import resolve_name

from covey.api.resources import Resource
from covey.reconcile.context import Context


class OnDemand:
    def __init__(self, context: Context, resource: Resource, class_path: str) -> None:
        self.class_path = class_path
        self._context = context
        self._needed = asyncio.Event()
        context.informers.of(resource).on_change(lambda _old, _new: self._needed.set())

    async def run(self) -> None:
        await self._needed.wait()
        controller = resolve_name(self.class_path)(self._context)
        await self._context.informers.synced()
        await controller.run()
