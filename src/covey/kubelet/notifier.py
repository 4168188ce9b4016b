"""A condition variable without a lock, with which tasks wait for shared state to change."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress


class Notifier:
    """Whoever changes the state calls `notify`, which wakes every waiting task."""

    def __init__(self) -> None:
        self.count = 0
        self._next = asyncio.Event()

    def notify(self) -> None:
        self.count += 1
        self.recheck()

    def recheck(self) -> None:
        """Wakes `wait_until` alone. This is for what an attempt changes, which must not prompt the next."""
        event, self._next = self._next, asyncio.Event()
        event.set()

    async def wait(self, timeout: float | None = None) -> None:
        """Waits for the next notification, or until the timeout."""
        event = self._next
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await event.wait()

    async def wait_since(self, count: int, timeout: float | None = None) -> None:
        """Waits until there has been a notification since `count` was read, or until the timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.wait_until(lambda: count != self.count)

    async def wait_until(
        self, condition: Callable[[], object], deadline: Callable[[], float] | None = None
    ) -> bool:
        """Waits until the condition holds, and returns False if the deadline comes first.

        `deadline` returns a monotonic time. It is called again after each notification, so it may move.
        """
        while not condition():
            left = deadline() - time.monotonic() if deadline else None
            if left is not None and left <= 0:
                return False
            await self.wait(left and left + 0.001)
        return True
