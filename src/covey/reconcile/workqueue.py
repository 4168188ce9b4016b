"""A queue of keys, like client-go's workqueue. One worker processes a key at a time, and a key that is added
meanwhile is processed once more afterwards."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import chain
from typing import Generic, TypeVar

from covey.api.errors import Unavailable

K = TypeVar("K", bound=Hashable)


class ReconcileFailed(Unavailable):
    """The last pass for some key failed, so what was asked for may not be in force. It is being retried."""


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        # Each maps a key to the sequence number of the oldest `add` that it stands for.
        self._queue: OrderedDict[K, int] = OrderedDict()
        self._processing: dict[K, int] = {}
        self._dirty: dict[K, int] = {}  # added again while being processed
        self._delayed: dict[K, int] = {}  # unfinished, and waiting for a timer
        self._sequence = 0
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._has_work = asyncio.Event()
        self._errors: dict[K, str] = {}  # why the last pass failed
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []

    def add(self, key: K) -> None:
        self._sequence += 1
        if key in self._processing:
            self._dirty.setdefault(key, self._sequence)
        else:
            self._queue.setdefault(key, self._delayed.pop(key, self._sequence))
            self._has_work.set()

    async def get(self) -> K:
        """Wait for a key, and mark it as being processed until `done`."""
        while not self._queue:
            self._has_work.clear()
            await self._has_work.wait()
        key, sequence = self._queue.popitem(last=False)
        self._processing[key] = sequence
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return key

    def done(self, key: K, requeue_after: float | None = None, error: str | None = None) -> None:
        """Finish processing a key. With `requeue_after`, it is added again after that many seconds. An
        `error` is reported by `settled` until a pass succeeds."""
        del self._processing[key]
        if error is None:
            self._errors.pop(key, None)
        else:
            self._errors[key] = error
        if key in self._dirty:
            self._queue[key] = self._dirty.pop(key)
            self._has_work.set()
        elif requeue_after is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(requeue_after, self.add, key)
        if self._waiters:
            self._wake_waiters()

    def unfinished(self, key: K, requeue_after: float = 0) -> None:
        """End a pass that left work undone. The key goes to the back of the queue, and `settled` waits on."""
        sequence = self._processing.pop(key)
        if self._dirty.pop(key, None) is not None or not requeue_after:
            self._queue[key] = sequence
            self._has_work.set()
        else:
            self._delayed[key] = sequence
            self._timers[key] = asyncio.get_running_loop().call_later(requeue_after, self.add, key)

    async def settled(self, concerns: Callable[[K], bool] = lambda _key: True) -> None:
        """Wait until every key added so far has been processed, in a pass that began after it was added. Then
        raise ReconcileFailed if the last pass failed for any key that `concerns` the caller."""
        if self._queue or self._processing or self._delayed:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append((self._sequence, waiter))
            await waiter
        for key, error in self._errors.items():
            if concerns(key):
                raise ReconcileFailed(error)

    def _wake_waiters(self) -> None:
        outstanding = chain(
            self._queue.values(), self._processing.values(), self._dirty.values(), self._delayed.values()
        )
        oldest = min(outstanding, default=self._sequence + 1)
        for sequence, waiter in self._waiters:
            if sequence < oldest and not waiter.done():
                waiter.set_result(None)
        self._waiters = [(sequence, waiter) for sequence, waiter in self._waiters if not waiter.done()]


def backoff(failures: int, *, first: float, most: float) -> float:
    """Exponential back-off in seconds: 0 before any failure, then `first`, doubling up to `most`."""
    return min(most, first * 2.0 ** min(failures - 1, 32)) if failures else 0.0
