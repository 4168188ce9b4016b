"""Holds all objects, in memory and on disk. Upstream's counterpart is the cacher together with etcd.

A write is first *staged*: it gets its revision, and later writes build on it. Staged writes are committed
together. Only then do readers and watchers see them, and `committed` returns."""

import asyncio
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from covey.api.errors import ApiError, BadRequest, TooLarge, Unavailable
from covey.api.objects import Key, Obj, key_of, resource_version_of, with_metadata
from covey.api.selectors import Scope
from covey.store.changes import Change
from covey.store.sqlite_log import Row, SqliteLog, StoreDamaged
from covey.store.watch_cache import WatchCache

log = logging.getLogger(__name__)

MAX_OBJECT_BYTES = 3 * 1024 * 1024

WriteHandler = Callable[[Obj | None, Obj | None], None]


class StorageFailed(ApiError):
    code, reason = 507, "InsufficientStorage"


@dataclass(slots=True)
class _Batch:
    """The writes of one SQLite transaction, and the callers that wait for it."""

    changes: list[Change] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    waiters: list[asyncio.Future[None]] = field(default_factory=list)


class Store:
    def __init__(self, path: Path) -> None:
        self._loop = asyncio.get_running_loop()
        self._log = SqliteLog(path)
        self._staged: defaultdict[str, dict[Key, Change]] = defaultdict(dict)
        self._write_handlers: defaultdict[str, list[WriteHandler]] = defaultdict(list)
        self._next_batch = _Batch()
        self._committing: _Batch | None = None
        self._closed = False
        self.commits = 0
        #: Why the last commit failed, until one succeeds.
        self.failure: str | None = None
        #: Set by the first commit that fails.
        self.has_failed = asyncio.Event()
        #: By resource id: a hook that gets each removed object. What it stages shares the removal's commit.
        self.after_remove: dict[str, Callable[[Obj], None]] = {}
        try:
            opened_at = self.revision = self._staged_revision = self._log.revision()
            self.caches: defaultdict[str, WatchCache] = defaultdict(lambda: WatchCache(opened_at))
            for resource_id, body in self._log.read():
                obj = orjson.loads(body)
                self.caches[resource_id].objects[key_of(obj)] = obj
        except (sqlite3.Error, ValueError, TypeError, KeyError) as error:
            self._log.close()
            raise StoreDamaged(path, error) from None

    def latest(self, resource_id: str, key: Key) -> Obj | None:
        """The object as the next write must see it, including staged changes."""
        change = self._staged[resource_id].get(key)
        return change.new if change else self.caches[resource_id].get(key)

    def latest_in(self, resource_id: str, scope: Scope) -> list[Obj]:
        """The objects in `scope`, including staged changes."""
        staged = self._staged[resource_id]
        committed = [obj for obj in self.caches[resource_id].select(scope) if key_of(obj) not in staged]
        return committed + [c.new for c in staged.values() if c.new is not None and scope.matches(c.new)]

    def latest_count(self, resource_id: str) -> int:
        """The number of objects, including staged changes."""
        stored, staged = self.caches[resource_id].objects, self._staged[resource_id]
        superseded = sum(1 for key in staged if key in stored)
        written = sum(1 for change in staged.values() if change.new is not None)
        return len(stored) - superseded + written

    def add_write_handler(self, resource_id: str, handler: WriteHandler) -> None:
        """Call `handler(old, new)` for each existing object and each staged write. If a commit fails, it is
        called again for each lost write, with the arguments swapped."""
        self._write_handlers[resource_id].append(handler)
        for obj in self.latest_in(resource_id, Scope()):
            handler(None, obj)

    def put(self, resource_id: str, obj: Obj) -> Obj:
        """Stage an object, and return it with its revision."""
        obj = with_metadata(obj, resourceVersion=str(self._staged_revision + 1))
        self._stage(resource_id, key_of(obj), obj, encode_object(obj))
        return obj

    def remove(self, resource_id: str, key: Key) -> None:
        """Stage the removal of an object."""
        old = self.latest(resource_id, key)
        self._stage(resource_id, key, None, None)
        if old is not None and (hook := self.after_remove.get(resource_id)):
            hook(old)

    async def committed(self) -> None:
        """Wait until every staged write is on disk and published. Raises StorageFailed if the commit
        failed."""
        batch = self._next_batch if self._next_batch.changes else self._committing
        if batch is not None:
            waiter = self._loop.create_future()
            batch.waiters.append(waiter)
            await waiter

    async def close(self) -> None:
        self._closed = True
        try:
            await self.committed()
        except StorageFailed:
            pass  # each writer has already been given this error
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
        if not self._next_batch.changes and self._committing is None:
            self._loop.call_soon(self._commit)
        self._next_batch.changes.append(change)
        self._next_batch.rows.append(
            Row(revision, resource_id, body, resource_version_of(old) if old else None)
        )
        self._staged[resource_id][key] = change
        for handler in self._write_handlers[resource_id]:
            handler(old, new)

    def _commit(self) -> None:
        if self._next_batch.changes and self._committing is None:
            self._committing, self._next_batch = self._next_batch, _Batch()
            self._log.append(self._committing.rows, self._on_commit)

    def _on_commit(self, error: sqlite3.Error | None) -> None:
        """Start the next commit, publish this one's changes to the watch caches, and wake the writers."""
        batch, self._committing = self._committing, None
        assert batch is not None
        if error is not None:
            self._roll_back_staged(batch, error)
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

    def _roll_back_staged(self, failed: _Batch, error: sqlite3.Error) -> None:
        """Fail the batch, and also the writes staged since, which may depend on it."""
        behind, self._next_batch = self._next_batch, _Batch()
        message = f"the write was not stored: {error} ({self._log.path})"
        if self.failure != message:
            log.error("%s", message)
        self.failure = message
        self.has_failed.set()
        self._staged.clear()
        for change in reversed(failed.changes + behind.changes):
            for handler in self._write_handlers[change.resource_id]:
                handler(change.new, change.old)
        for waiter in failed.waiters + behind.waiters:
            if not waiter.done():
                waiter.set_exception(StorageFailed(message))


def encode_object(obj: Obj) -> bytes:
    """The object as it is stored. Raises an ApiError if it is too large or is not JSON."""
    try:
        # The wrapping proves that the object can also be encoded inside a list or a table.
        body = orjson.dumps([[[[obj]]]])[4:-4]
    except orjson.JSONEncodeError as error:
        raise BadRequest(f"the object cannot be stored as JSON: {error}") from None
    if len(body) > MAX_OBJECT_BYTES:
        raise TooLarge(f"Request entity too large: limit is {MAX_OBJECT_BYTES}")
    return body
