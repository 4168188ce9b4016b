"""Shares the process's file descriptors among the clients and pods that make it open them."""

import resource
from collections.abc import Hashable

#: The rest is kept for what the cluster itself opens: containers, probes, volumes and the store.
_SHARED_FRACTION = 0.75
#: A source may hold this many times what it leaves to the others.
_HELD_PER_FREE = 3


class DescriptorBudget:
    """One source alone gets three quarters of the budget, a second three quarters of the rest, and so on."""

    def __init__(self, size: int | None = None) -> None:
        """By default, the size follows `ulimit -n`."""
        self._size = size
        self._held: dict[Hashable, int] = {}
        self._total = 0

    def take(self, source: Hashable, count: int = 1) -> bool:
        """Counts descriptors against `source`, or returns False if it has had its share."""
        size = self._size or int(resource.getrlimit(resource.RLIMIT_NOFILE)[0] * _SHARED_FRACTION)
        held = self._held.get(source, 0) + count
        if held > _HELD_PER_FREE * (size - self._total - count):
            return False
        self._held[source] = held
        self._total += count
        return True

    def give_back(self, source: Hashable, count: int = 1) -> None:
        self._total -= count
        self._held[source] -= count
        if not self._held[source]:
            del self._held[source]


#: Descriptors belong to the process, so there is one budget. Use it from the event loop only.
BUDGET = DescriptorBudget()
