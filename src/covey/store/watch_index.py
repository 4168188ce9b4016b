"""Finds who wants a change: one test for each distinct scope that could match, none for each watcher."""

from collections.abc import Collection, Iterator
from typing import Generic, TypeVar

from covey.api.selectors import Scope
from covey.api.verbs import EventType
from covey.store.changes import Change
from covey.store.index_keys import Axis, constraints_of

_W = TypeVar("_W")
_Slot = tuple[str, str | None]  # a namespace (empty for all), and a value on the axis


def _anchor(scope: Scope) -> tuple[Axis | None, _Slot]:
    """Where a scope is filed: under an equality that it demands, if it has one."""
    for axis, among, values in constraints_of(scope):
        if among and len(values) == 1:
            return axis, (scope.namespace, values[0])
    return None, (scope.namespace, None)


class WatchIndex(Generic[_W]):
    def __init__(self) -> None:
        self._filed: dict[Axis | None, dict[_Slot, dict[Scope, dict[_W, None]]]] = {}

    def add(self, scope: Scope, watcher: _W) -> None:
        axis, slot = _anchor(scope)
        self._filed.setdefault(axis, {}).setdefault(slot, {}).setdefault(scope, {})[watcher] = None

    def remove(self, scope: Scope, watcher: _W) -> None:
        axis, slot = _anchor(scope)
        slots = self._filed[axis]
        del slots[slot][scope][watcher]
        if not slots[slot][scope]:
            del slots[slot][scope]
        if not slots[slot]:
            del slots[slot]
        if not slots:
            del self._filed[axis]

    def groups(self) -> list[Collection[_W]]:
        """The watchers, grouped by equal scope."""
        return [group for slots in self._filed.values() for slot in slots.values() for group in slot.values()]

    def recipients(self, change: Change) -> Iterator[tuple[EventType, Collection[_W]]]:
        for axis, slots in self._filed.items():
            values = {axis and axis.read(obj) for obj in (change.old, change.new) if obj is not None}
            for namespace in {"", change.key.namespace}:
                for value in values:
                    for scope, group in slots.get((namespace, value), {}).items():
                        if kind := change.seen_as(scope):
                            yield kind, group
