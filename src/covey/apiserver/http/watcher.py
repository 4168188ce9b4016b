"""One client's watch. An event is encoded once, and the same bytes are written to each watcher."""

import asyncio
import logging
import math
import random
import sys
from collections import deque
from contextlib import suppress

import orjson

from covey.api.errors import ApiError
from covey.api.objects import Obj
from covey.api.selectors import Scope
from covey.api.verbs import EventType
from covey.apiserver.http.converting_watcher import ConvertingWatcher
from covey.apiserver.http.negotiation import ResponseFormat
from covey.store.changes import WatchEvent
from covey.store.store import Store
from covey.store.watch_cache import WatchCache, Watcher

log = logging.getLogger(__name__)

MAX_UNREAD_BYTES = 8 * 1024 * 1024
BOOKMARK_SECONDS = 30.0
_LAST_CHUNK = b"0\r\n\r\n"
_WATCHERS_PER_FLUSH = 64  # about a millisecond
#: The pause between flushes: short for a lone write, and longer while more keep coming.
_PAUSE_SECONDS, _BUSY_PAUSE_SECONDS = 0.001, 0.005


def event_line(kind: str, obj: Obj) -> bytes:
    return orjson.dumps({"type": kind, "object": obj}, option=orjson.OPT_APPEND_NEWLINE)


def _http_chunk(line: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(line), line)


def bookmark_line(output: ResponseFormat, revision: int, **metadata: Obj) -> bytes:
    return event_line(EventType.BOOKMARK, output.bookmark({"resourceVersion": str(revision), **metadata}))


class HttpWatcher(asyncio.Protocol):
    """Like upstream's `cacheWatcher`. It buffers live events until the initial ones have been sent.

    From then on it is its connection's protocol, so that an idle watch holds no task and no request.
    """

    __slots__ = (
        "_buffered_bytes", "_ended", "_flusher", "_format", "_format_key", "_frames", "_pending",
        "_transport", "_watched",
    )  # fmt: skip

    def __init__(self, flusher: "Flusher", transport: asyncio.Transport, output: ResponseFormat) -> None:
        self._flusher = flusher
        self._transport = transport
        self._format = output
        resource, conversion, include_object = output
        self._format_key = sys.intern(f"{resource.api_version} {conversion} {include_object}")
        self._frames: list[bytes] = []
        self._buffered_bytes: int | None = 0  # None once the initial events have been sent
        self._ended = False
        self._watched: tuple[WatchCache, Scope, Watcher] | None = None
        self._pending: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def watch(self, cache: WatchCache, scope: Scope, through: Watcher | None) -> None:
        """Receive each change from now until `stop`, directly or through a conversion."""
        self._watched = cache, scope, through or self
        cache.watchers.add(scope, through or self)

    def stop(self) -> None:
        if self._watched:
            cache, scope, watcher = self._watched
            cache.watchers.remove(scope, watcher)
        if self._pending:
            self._pending.cancel()
        self._watched = self._pending = None

    def connection_lost(self, exc: Exception | None) -> None:
        self.stop()

    def deliver(self, event: WatchEvent) -> None:
        frame = event.frames.get(self._format_key)
        if frame is None:
            try:
                frame = event.frames[self._format_key] = _http_chunk(
                    event_line(event.kind, self._format.convert(event.obj))
                )
            except Exception:  # this runs inside a commit, which other watchers and the writer wait on
                log.exception("encoding a watch event")
                self._transport.abort()
                return
        self.send(frame)

    def send(self, frame: bytes) -> None:
        if self._buffered_bytes is not None:
            self._buffered_bytes += len(frame)
            if self._buffered_bytes > MAX_UNREAD_BYTES:
                self._disconnect()
                return
        elif not self._frames:
            self._flusher.flush_soon(self)
        self._frames.append(frame)

    def start_streaming(self, seconds: float, bookmarks: bool, converting: ConvertingWatcher | None) -> None:
        self._buffered_bytes = None
        self.flush()
        loop = self._flusher.loop
        if converting:
            self._pending = loop.create_task(self._convert_until_ended(converting, seconds))
        elif self._ended:
            self.end()
        else:
            self._schedule(loop.time() + seconds, bookmarks)

    def flush(self) -> None:
        frames, self._frames = self._frames, []
        if not frames or self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
            self._disconnect()
        else:
            self._transport.write(b"".join(frames))

    def end(self) -> None:
        self._ended = True
        if self._buffered_bytes is None:
            self._flusher.loop.call_soon(self._finish)

    def _finish(self) -> None:
        self.stop()
        self._frames.append(_LAST_CHUNK)
        self.flush()
        self._transport.close()

    def _schedule(self, deadline: float, bookmarks: bool) -> None:
        """The intervals between bookmarks are random, so that thousands are never sent at once."""
        loop = self._flusher.loop
        pause = BOOKMARK_SECONDS * random.uniform(1, 2) if bookmarks else math.inf
        if (when := min(deadline, loop.time() + pause)) < math.inf:
            self._pending = loop.call_at(when, self._on_timer, deadline, bookmarks, when == deadline)

    def _on_timer(self, deadline: float, bookmarks: bool, is_last: bool) -> None:
        if bookmarks:
            self.send(_http_chunk(bookmark_line(self._format, self._flusher.store.revision)))
        if is_last:
            self._finish()
        else:
            self._schedule(deadline, bookmarks)

    async def _convert_until_ended(self, converting: ConvertingWatcher, seconds: float) -> None:
        """It sends no bookmarks, which could overtake an event that is at the webhook."""
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(converting.run(), None if seconds == math.inf else seconds)
        except ApiError as error:
            self.send(_http_chunk(event_line("ERROR", error.status())))
        finally:
            self.end()

    def _disconnect(self) -> None:
        """Drop a client that reads too slowly. It resumes from the last event that it read."""
        if not self._transport.is_closing():
            self._flusher.terminated_watchers += 1
            self._transport.abort()


class Flusher:
    """Writes out the watchers that have events waiting."""

    def __init__(self, store: Store) -> None:
        self.terminated_watchers = 0
        self.store = store
        self.loop = asyncio.get_running_loop()
        self._unflushed: deque[HttpWatcher] = deque()
        self._flushed_at_revision = 0

    def flush_soon(self, watcher: HttpWatcher) -> None:
        if not self._unflushed:
            self._flushed_at_revision = self.store.revision
            self.loop.call_soon(self._flush)
        self._unflushed.append(watcher)

    def _flush(self) -> None:
        """Flush a limited number of watchers, and leave the rest for later so that writes can run in between.

        A TLS write costs the same for one event as for ten, so each watcher gets all its pending events in
        one write."""
        for _ in range(min(_WATCHERS_PER_FLUSH, len(self._unflushed))):
            self._unflushed.popleft().flush()
        before, self._flushed_at_revision = self._flushed_at_revision, self.store.revision
        if self._unflushed:
            busy = before != self._flushed_at_revision
            self.loop.call_later(_BUSY_PAUSE_SECONDS if busy else _PAUSE_SECONDS, self._flush)
