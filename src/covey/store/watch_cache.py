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
from covey.store.changes import Change, Event
from covey.store.object_index import ObjectIndex
from covey.store.watch_index import WatchIndex

HISTORY_CHANGES = 2000
HISTORY_BYTES = 8 * 1024 * 1024
# Kubernetes' watch cache is sure to hold the last 75 seconds, and the last 100 changes however old.
HISTORY_SECONDS = 120
AGELESS_CHANGES = 100


class Watcher(Protocol):
    """Neither method may raise, block, or start or stop a watch."""

    def deliver(self, event: Event) -> None: ...

    def end(self) -> None: ...


class WatchCache:
    def __init__(self, horizon: int) -> None:
        self._index = ObjectIndex()
        self.objects = self._index.objects
        self.get: Callable[[Key], Obj | None] = self.objects.get
        self.watchers: WatchIndex[Watcher] = WatchIndex()
        self._history: deque[Change] = deque()  # every change after `_horizon`
        self._history_bytes = 0
        self._horizon = horizon

    def select(self, scope: Scope, at: int | None = None) -> list[Obj]:
        """In key order, as they are now or as they were at revision `at`."""
        found = self._index.select(scope)
        for change in self._newest_first(at) if at is not None else ():
            if change.old is not None and scope.matches(change.old):
                found[change.key] = change.old
            else:
                found.pop(change.key, None)
        return [found[key] for key in sorted(found)]

    def replay(self, scope: Scope, since: int) -> list[Event]:
        changes = reversed(self._newest_first(since))
        return [change.event(kind) for change in changes if (kind := change.seen_as(scope))]

    @contextmanager
    def watching(self, scope: Scope, watcher: Watcher) -> Iterator[None]:
        """Deliver each change from now on. With no `await` since `select` or `replay`, none is missed."""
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
        self._index.set(change.key, change.new)
        self._remember(change)
        events: dict[EventType, Event] = {}
        for kind, group in self.watchers.recipients(change):
            event = events.get(kind) or events.setdefault(kind, change.event(kind))
            for watcher in group:
                watcher.deliver(event)

    def _remember(self, change: Change) -> None:
        self._history.append(change)
        self._history_bytes += change.size
        while (
            len(self._history) > HISTORY_CHANGES
            or self._history_bytes > HISTORY_BYTES
            or (len(self._history) > AGELESS_CHANGES and change.at - self._history[0].at > HISTORY_SECONDS)
        ):
            forgotten = self._history.popleft()
            self._history_bytes -= forgotten.size
            self._horizon = forgotten.revision

    def _newest_first(self, since: int) -> list[Change]:
        if since < self._horizon:
            raise Expired(f"too old resource version: {since} ({self._horizon})")
        return list(takewhile(lambda change: change.revision > since, reversed(self._history)))
