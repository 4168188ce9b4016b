"""A queue of keys. One worker holds a key at a time, and a change meanwhile earns one more pass."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable
from itertools import chain
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    def __init__(self) -> None:
        # Each maps a key to the ticket of the oldest change that it stands for.
        self._ready: OrderedDict[K, int] = OrderedDict()
        self._held: dict[K, int] = {}
        self._again: dict[K, int] = {}
        self._ticket = 0
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._has_work = asyncio.Event()
        self._barriers: list[tuple[int, asyncio.Future[None]]] = []

    def add(self, key: K) -> None:
        self._ticket += 1
        if key in self._held:
            self._again.setdefault(key, self._ticket)
        else:
            self._ready.setdefault(key, self._ticket)
            self._has_work.set()

    async def take(self) -> K:
        while not self._ready:
            self._has_work.clear()
            await self._has_work.wait()
        key, self._held[key] = self._ready.popitem(last=False)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return key

    def done(self, key: K, again_in: float | None = None) -> None:
        del self._held[key]
        if key in self._again:
            self._ready[key] = self._again.pop(key)
            self._has_work.set()
        elif again_in is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(again_in, self.add, key)
        if self._barriers:
            self._release_barriers()

    async def settled(self) -> None:
        """Wait until every key added so far has had a pass that began after it was added."""
        if self._ready or self._held:
            barrier = asyncio.get_running_loop().create_future()
            self._barriers.append((self._ticket, barrier))
            await barrier

    def _release_barriers(self) -> None:
        outstanding = chain(self._ready.values(), self._held.values(), self._again.values())
        oldest = min(outstanding, default=self._ticket + 1)
        for ticket, barrier in self._barriers:
            if ticket < oldest and not barrier.done():
                barrier.set_result(None)
        self._barriers = [entry for entry in self._barriers if not entry[1].done()]


def backoff(failures: int, *, first: float, most: float) -> float:
    """No delay before any failure; then `first`, doubling up to `most`."""
    return min(most, first * 2.0 ** min(failures - 1, 32)) if failures else 0.0
