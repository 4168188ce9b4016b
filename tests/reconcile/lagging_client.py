"""A real client whose watches can lag or break, as they do over a network."""

import asyncio

from covey.api.errors import Expired


class LaggingClient:
    def __init__(self, client):
        self._client = client
        self._held = None
        self._cut = asyncio.Event()
        self._error = None

    def __getattr__(self, name):
        return getattr(self._client, name)

    def hold(self):
        self._held = []

    def release(self):
        held, self._held = self._held, None
        for on_event, event in held:
            on_event(*event)

    def cut(self, error=Expired):
        """End the watch, losing whatever was held."""
        self._held, self._error = None, error
        self._cut.set()

    async def watch(self, resource, scope, since, on_event):
        def deliver(*event):
            if self._cut.is_set():
                return
            if self._held is None:
                on_event(*event)
            else:
                self._held.append((on_event, event))

        self._cut.clear()
        task = asyncio.create_task(self._client.watch(resource, scope, since, deliver))
        try:
            await self._cut.wait()
        finally:
            task.cancel()
        raise self._error("the link was cut")
