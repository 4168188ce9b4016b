"""Passes a watch's events through a conversion webhook, in order."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from covey.api.objects import Obj
from covey.store.changes import WatchEvent
from covey.store.watch_cache import Watcher

_MAX_WAITING = 10_000


class ConvertingWatcher:
    def __init__(
        self, convert: Callable[[Sequence[Obj]], Awaitable[Sequence[Obj]]], watcher: Watcher
    ) -> None:
        self._convert = convert
        self._watcher = watcher
        self._waiting: list[WatchEvent] = []
        self._has_work = asyncio.Event()
        self._ended = False

    def deliver(self, event: WatchEvent) -> None:
        """A webhook that falls far behind ends the watch, which its client then resumes."""
        self._ended |= len(self._waiting) == _MAX_WAITING
        if not self._ended:
            self._waiting.append(event)
        self._has_work.set()

    def end(self) -> None:
        self._ended = True
        self._has_work.set()

    async def run(self) -> None:
        """Returns once the watch has ended. Raises ApiError if a conversion fails."""
        while self._waiting or not self._ended:
            await self._has_work.wait()
            self._has_work.clear()
            events, self._waiting = self._waiting, []
            for event, obj in zip(events, await self._convert([each.obj for each in events]), strict=True):
                self._watcher.deliver(WatchEvent(event.kind, obj))
