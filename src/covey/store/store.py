"""All objects, in memory and on disk.

A write is first *staged*: it has its revision, and later writes build on it. Staged writes are
committed together. Only then do readers and watchers see them, and `committed` returns."""

import asyncio
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from covey.api.errors import ApiError, BadRequest, CoveyError, TooLarge, Unavailable
from covey.api.objects import Key, Obj, key_of, resource_version_of, with_metadata
from covey.api.selectors import Scope
from covey.store.changes import Change
from covey.store.sqlite_log import Log, Row
from covey.store.watch_cache import WatchCache

log = logging.getLogger(__name__)

MAX_OBJECT_BYTES = 3 * 1024 * 1024

Follower = Callable[[Obj | None, Obj | None], None]


class StorageFailed(ApiError):
    code, reason = 507, "InsufficientStorage"


@dataclass(slots=True)
class _Batch:
    changes: list[Change] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    waiters: list[asyncio.Future[None]] = field(default_factory=list)


class Store:
    def __init__(self, path: Path) -> None:
        self._loop = asyncio.get_running_loop()
        self._log = Log(path)
        self._staged: defaultdict[str, dict[Key, Change]] = defaultdict(dict)
        self._followers: defaultdict[str, list[Follower]] = defaultdict(list)
        self._filling = _Batch()
        self._syncing: _Batch | None = None
        self._closed = False
        self.commits = 0
        #: Why the last commit failed, until one succeeds.
        self.failure: str | None = None
        try:
            opened_at = self.revision = self._staged_revision = self._log.revision()
            self.caches: defaultdict[str, WatchCache] = defaultdict(lambda: WatchCache(opened_at))
            for resource_id, body in self._log.read():
                obj = orjson.loads(body)
                self.caches[resource_id].objects[key_of(obj)] = obj
        except (sqlite3.Error, orjson.JSONDecodeError) as error:
            self._log.close()
            raise CoveyError(f"the store {path} is damaged: {error}") from None

    def latest(self, resource_id: str, key: Key) -> Obj | None:
        """What a write must build on: staged changes included."""
        change = self._staged[resource_id].get(key)
        return change.new if change else self.caches[resource_id].get(key)

    def latest_in(self, resource_id: str, scope: Scope) -> list[Obj]:
        staged = self._staged[resource_id]
        settled = [obj for obj in self.caches[resource_id].select(scope) if key_of(obj) not in staged]
        return settled + [c.new for c in staged.values() if c.new is not None and scope.matches(c.new)]

    def latest_count(self, resource_id: str) -> int:
        stored, staged = self.caches[resource_id].objects, self._staged[resource_id]
        return len(stored) + sum((change.new is not None) - (key in stored) for key, change in staged.items())

    def follow(self, resource_id: str, follower: Follower) -> None:
        """Call `follower(old, new)` for each object, for each staged write, and in reverse if that fails."""
        self._followers[resource_id].append(follower)
        for obj in self.latest_in(resource_id, Scope()):
            follower(None, obj)

    def put(self, resource_id: str, obj: Obj) -> Obj:
        """Stage an object, and return it with its revision."""
        obj = with_metadata(obj, resourceVersion=str(self._staged_revision + 1))
        self._stage(resource_id, key_of(obj), obj, encode(obj))
        return obj

    def remove(self, resource_id: str, key: Key) -> None:
        self._stage(resource_id, key, None, None)

    async def committed(self) -> None:
        """Wait until all that is staged is on disk and published. Raises StorageFailed if it was undone."""
        if batch := self._filling if self._filling.changes else self._syncing:
            waiter = self._loop.create_future()
            batch.waiters.append(waiter)
            await waiter

    async def close(self) -> None:
        self._closed = True
        try:
            await self.committed()
        except StorageFailed:
            pass  # the writers were told
        finally:
            self._log.close()
            for cache in self.caches.values():
                cache.end_watches()

    def _stage(self, resource_id: str, key: Key, new: Obj | None, body: bytes | None) -> None:
        if self._closed:
            raise Unavailable("the API server is shutting down")
        old = self.latest(resource_id, key)
        revision = self._staged_revision = self._staged_revision + 1
        size = len(body or orjson.dumps(old))
        change = Change(resource_id, key, revision, old, new, size, self._loop.time())
        if not self._filling.changes and self._syncing is None:
            self._loop.call_soon(self._commit)
        self._filling.changes.append(change)
        self._filling.rows.append(Row(revision, resource_id, body, resource_version_of(old) if old else None))
        self._staged[resource_id][key] = change
        for follower in self._followers[resource_id]:
            follower(old, new)

    def _commit(self) -> None:
        if self._filling.changes and self._syncing is None:
            self._syncing, self._filling = self._filling, _Batch()
            self._log.append(self._syncing.rows, self._on_commit)

    def _on_commit(self, error: sqlite3.Error | None) -> None:
        batch, self._syncing = self._syncing, None
        assert batch is not None
        if error is not None:
            self._undo(batch, error)
            return
        self.commits += 1
        self.failure = None
        self._commit()
        for change in batch.changes:
            staged = self._staged[change.resource_id]
            if staged[change.key] is change:
                del staged[change.key]
            self.revision = change.revision
            self.caches[change.resource_id].publish(change)
        for waiter in batch.waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _undo(self, failed: _Batch, error: sqlite3.Error) -> None:
        """Writes staged since may rest on the failed ones, so they fail too."""
        behind, self._filling = self._filling, _Batch()
        message = f"the write was not stored: {error} ({self._log.path})"
        if self.failure != message:
            log.error("%s", message)
        self.failure = message
        self._staged.clear()
        for change in reversed(failed.changes + behind.changes):
            for follower in self._followers[change.resource_id]:
                follower(change.new, change.old)
        for waiter in failed.waiters + behind.waiters:
            if not waiter.done():
                waiter.set_exception(StorageFailed(message))


def encode(obj: Obj) -> bytes:
    try:
        # The wrapping proves that the object can also be encoded inside a list or a table.
        body = orjson.dumps([[[[obj]]]])[4:-4]
    except orjson.JSONEncodeError as error:
        raise BadRequest(f"the object cannot be stored as JSON: {error}") from None
    if len(body) > MAX_OBJECT_BYTES:
        raise TooLarge(f"Request entity too large: limit is {MAX_OBJECT_BYTES}")
    return body
