"""Finds the watchers of a change, testing each distinct scope that could match once, however many watchers
share it. Upstream's counterpart is the cacher's `indexedWatchers`."""

from collections.abc import Collection, Iterator
from typing import Generic, TypeVar

from covey.api.selectors import Scope
from covey.api.verbs import EventType
from covey.store.changes import Change
from covey.store.index_keys import IndexKey, requirements_of

_W = TypeVar("_W")
_Slot = tuple[str, str | None]  # a namespace (empty for all), and a value of the index key


def _position_of(scope: Scope) -> tuple[IndexKey | None, _Slot]:
    """Where a scope is indexed: under one of its equality requirements, if it has any."""
    for index_key, is_in, values in requirements_of(scope):
        if is_in and len(values) == 1:
            return index_key, (scope.namespace, values[0])
    return None, (scope.namespace, None)


class WatchIndex(Generic[_W]):
    def __init__(self) -> None:
        self._watchers: dict[IndexKey | None, dict[_Slot, dict[Scope, dict[_W, None]]]] = {}

    def add(self, scope: Scope, watcher: _W) -> None:
        index_key, slot = _position_of(scope)
        self._watchers.setdefault(index_key, {}).setdefault(slot, {}).setdefault(scope, {})[watcher] = None

    def remove(self, scope: Scope, watcher: _W) -> None:
        index_key, slot = _position_of(scope)
        slots = self._watchers[index_key]
        del slots[slot][scope][watcher]
        if not slots[slot][scope]:
            del slots[slot][scope]
        if not slots[slot]:
            del slots[slot]
        if not slots:
            del self._watchers[index_key]

    def groups(self) -> list[Collection[_W]]:
        """The watchers, grouped by equal scope."""
        return [
            group for slots in self._watchers.values() for slot in slots.values() for group in slot.values()
        ]

    def recipients(self, change: Change) -> Iterator[tuple[EventType, Collection[_W]]]:
        """Each group of watchers that the change concerns, with the event type that the group gets."""
        for index_key, slots in self._watchers.items():
            objects = [obj for obj in (change.old, change.new) if obj is not None]
            values = {index_key.value_of(obj) if index_key else None for obj in objects}
            for namespace in {"", change.key.namespace}:
                for value in values:
                    for scope, group in slots.get((namespace, value), {}).items():
                        if kind := change.seen_as(scope):
                            yield kind, group
