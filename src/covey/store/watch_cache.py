"""The watch cache of one resource: its committed objects, their recent history, and their watchers."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Protocol

from covey.api.errors import Expired
from covey.api.objects import Key, Obj
from covey.api.selectors import Scope
from covey.api.verbs import EventType
from covey.store.changes import Change, WatchEvent
from covey.store.object_index import ObjectIndex
from covey.store.watch_index import WatchIndex

HISTORY_CHANGES = 2000
HISTORY_BYTES = 8 * 1024 * 1024
# Kubernetes' watch cache always holds the last 75 seconds, and the last 100 changes however old.
HISTORY_SECONDS = 120
MIN_HISTORY_CHANGES = 100


class Watcher(Protocol):
    """Receives a watch's events. Neither method may raise, block, or start or stop a watch."""

    def deliver(self, event: WatchEvent) -> None: ...

    def end(self) -> None: ...


class WatchCache:
    def __init__(self, history_start: int) -> None:
        self._index = ObjectIndex()
        self.objects = self._index.objects
        self.get: Callable[[Key], Obj | None] = self.objects.get
        self.watchers: WatchIndex[Watcher] = WatchIndex()
        self._history: deque[Change] = deque()  # every change after `_history_start`
        self._history_bytes = 0
        self._history_start = history_start

    def select(self, scope: Scope, at: int | None = None) -> list[Obj]:
        """The objects in `scope`, in key order, as they are now or as they were at revision `at`."""
        found = self._index.select(scope)
        for change in self._changes_since(at) if at is not None else ():
            if change.old is not None and scope.matches(change.old):
                found[change.key] = change.old
            else:
                found.pop(change.key, None)
        return [found[key] for key in sorted(found)]

    def replay(self, scope: Scope, since: int) -> list[WatchEvent]:
        """The events after revision `since`. Raises Expired if the history does not reach that far back."""
        changes = reversed(self._changes_since(since))
        return [change.event(kind) for change in changes if (kind := change.seen_as(scope))]

    def may_have_changed(self, scope: Scope, since: int, most_checked: int) -> bool:
        """False only if no object in `scope` changed after revision `since`."""
        for checked, change in enumerate(reversed(self._history)):
            if change.revision <= since:
                return False
            if checked == most_checked or change.seen_as(scope):
                return True
        return since < self._history_start

    @contextmanager
    def watching(self, scope: Scope, watcher: Watcher) -> Iterator[None]:
        """Deliver each change from now on. None is missed if the caller has not awaited since it called
        `select` or `replay`."""
        self.watchers.add(scope, watcher)
        try:
            yield
        finally:
            self.watchers.remove(scope, watcher)

    def end_watches(self) -> None:
        for group in self.watchers.groups():
            for watcher in group:
                watcher.end()

    def publish(self, change: Change) -> None:
        """Apply a committed change, and deliver it to the watchers that it concerns."""
        self._index.set(change.key, change.new)
        self._append_to_history(change)
        events: dict[EventType, WatchEvent] = {}
        for kind, group in self.watchers.recipients(change):
            event = events.get(kind) or events.setdefault(kind, change.event(kind))
            for watcher in group:
                watcher.deliver(event)

    def _append_to_history(self, change: Change) -> None:
        self._history.append(change)
        self._history_bytes += change.size
        while (
            len(self._history) > HISTORY_CHANGES
            or self._history_bytes > HISTORY_BYTES
            or (
                len(self._history) > MIN_HISTORY_CHANGES and change.at - self._history[0].at > HISTORY_SECONDS
            )
        ):
            evicted = self._history.popleft()
            self._history_bytes -= evicted.size
            self._history_start = evicted.revision

    def _changes_since(self, since: int) -> list[Change]:
        """The changes after revision `since`, newest first."""
        if since < self._history_start:
            raise Expired(f"too old resource version: {since} ({self._history_start})")
        return list(takewhile(lambda change: change.revision > since, reversed(self._history)))
