"""Lets callers wait for the next attempt to write rules, and tells them if it fails."""

import asyncio

from covey.reconcile.workqueue import ReconcileFailed

_FAILURES_TO_REPORT = 3  # waiters do not hear of a failure that a quick retry fixes


class SyncWaiters:
    def __init__(self) -> None:
        self._waiting: list[asyncio.Future[None]] = []
        self._covered: list[asyncio.Future[None]] = []

    async def wait(self) -> None:
        self._waiting.append(asyncio.get_running_loop().create_future())
        await self._waiting[-1]

    def attempt_started(self) -> None:
        self._covered += self._waiting
        self._waiting = []

    def attempt_succeeded(self) -> None:
        for waiter in self._take_covered():
            waiter.set_result(None)

    def attempt_failed(self, failures: int, message: str) -> None:
        for waiter in self._take_covered() if failures >= _FAILURES_TO_REPORT else ():
            waiter.set_exception(ReconcileFailed(message))

    def _take_covered(self) -> list[asyncio.Future[None]]:
        covered, self._covered = self._covered, []
        return [waiter for waiter in covered if not waiter.done()]
