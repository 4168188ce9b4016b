"""Lets the tasks of one pod wait on its shared state."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress


class Notifier:
    def __init__(self) -> None:
        self.count = 0
        self._next = asyncio.Event()

    def notify(self) -> None:
        self.count += 1
        event, self._next = self._next, asyncio.Event()
        event.set()

    async def wait(self, timeout: float | None = None) -> None:
        event = self._next
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await event.wait()

    async def wait_since(self, count: int, timeout: float | None = None) -> None:
        """As `next`, unless something has changed since `count` was read."""
        if count == self.count:
            await self.wait(timeout)

    async def wait_until(
        self, condition: Callable[[], object], deadline: Callable[[], float] | None = None
    ) -> bool:
        """False if the deadline, a monotonic time that may move, came first."""
        while not condition():
            left = deadline() - time.monotonic() if deadline else None
            if left is not None and left <= 0:
                return False
            await self.wait(left and left + 0.001)
        return True
