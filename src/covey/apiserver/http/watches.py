"""Handles the watch verb. An event is encoded once, and the same bytes are written to each watcher."""

import asyncio
import logging
import math
import random
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat

import orjson
from aiohttp import HttpVersion11, web

from covey.api.crds import conversion_webhook
from covey.api.errors import ApiError, BadRequest, Expired
from covey.api.objects import Obj
from covey.api.selectors import Scope
from covey.api.verbs import EventType
from covey.apiserver.http.codec import JSON, batch_bytes, write_batches
from covey.apiserver.http.converting_watcher import ConvertingWatcher
from covey.apiserver.http.negotiation import ResponseFormat
from covey.apiserver.local_client import LocalClient
from covey.apiserver.request_bodies import invalid_list_option
from covey.apiserver.request_info import query_flag, query_int
from covey.store.changes import WatchEvent

log = logging.getLogger(__name__)

MAX_UNREAD_BYTES = 8 * 1024 * 1024
BOOKMARK_SECONDS = 30.0
_WATCHERS_PER_FLUSH = 64  # about a millisecond
#: The pause between flushes: short for a lone write, and longer while more keep coming.
_PAUSE_SECONDS, _BUSY_PAUSE_SECONDS = 0.001, 0.005


@dataclass(frozen=True, slots=True)
class _WatchOptions:
    since: int | None  # None: from now
    send_initial_events: bool  # start with ADDED for each object
    send_initial_events_end: bool
    bookmarks: bool
    timeout: float

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> "_WatchOptions":
        since = query_int(query, "resourceVersion") or None
        bookmarks = query_flag(query, "allowWatchBookmarks")
        explicit, match = "sendInitialEvents" in query, query.get("resourceVersionMatch", "")
        if match != ("NotOlderThan" if explicit else ""):
            detail = (
                "a watch takes resourceVersionMatch=NotOlderThan together with sendInitialEvents, or neither"
            )
            raise invalid_list_option("resourceVersionMatch", detail)
        send_initial_events = query_flag(query, "sendInitialEvents") if explicit else since is None
        timeout = query_int(query, "timeoutSeconds") or math.inf
        return cls(
            since, send_initial_events, explicit and send_initial_events and bookmarks, bookmarks, timeout
        )


def _event_line(kind: str, obj: Obj) -> bytes:
    return orjson.dumps({"type": kind, "object": obj}, option=orjson.OPT_APPEND_NEWLINE)


def _http_chunk(line: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(line), line)


def _bookmark_line(output: ResponseFormat, revision: int, **metadata: Obj) -> bytes:
    return _event_line(EventType.BOOKMARK, output.bookmark({"resourceVersion": str(revision), **metadata}))


class _HttpWatcher:
    """One client's watch, like upstream's `cacheWatcher`. It buffers live events until the initial ones have
    been sent."""

    __slots__ = ("_buffered_bytes", "_format", "_format_key", "_frames", "_handler", "_transport", "ended")

    def __init__(self, handler: "WatchHandler", transport: asyncio.Transport, output: ResponseFormat) -> None:
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._handler = handler
        self._transport = transport
        self._format = output
        resource, conversion, include_object = output
        self._format_key = f"{resource.api_version} {conversion} {include_object}"
        self._frames: list[bytes] = []
        self._buffered_bytes: int | None = 0  # None once the initial events have been sent

    def deliver(self, event: WatchEvent) -> None:
        frame = event.frames.get(self._format_key)
        if frame is None:
            try:
                frame = event.frames[self._format_key] = _http_chunk(
                    _event_line(event.kind, self._format.convert(event.obj))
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
            self._handler.flush_soon(self)
        self._frames.append(frame)

    def start_streaming(self) -> None:
        self._buffered_bytes = None
        self.flush()

    def flush(self) -> None:
        frames, self._frames = self._frames, []
        if not frames or self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
            self._disconnect()
        else:
            self._transport.write(b"".join(frames))

    def end(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    def _disconnect(self) -> None:
        """Drop a client that reads too slowly. It resumes from the last event that it read."""
        if not self._transport.is_closing():
            self._handler.terminated_watchers += 1
            self._transport.abort()


class WatchHandler:
    def __init__(self, client: LocalClient) -> None:
        self.terminated_watchers = 0
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._unflushed: deque[_HttpWatcher] = deque()
        self._flushed_at_revision = 0

    async def serve(self, request: web.Request, output: ResponseFormat, scope: Scope) -> web.StreamResponse:
        options = _WatchOptions.parse(request.query)
        cache, scope = self._client.watch_cache_for(output.resource, scope)
        if request.version < HttpVersion11 or request.transport is None:
            raise BadRequest("a watch needs HTTP/1.1")
        response = web.StreamResponse(headers={"Content-Type": JSON, "Cache-Control": "no-cache, private"})
        revision = self._client.store.revision
        try:
            # With initial events, `since` is only a lower bound, so it cannot be too old.
            since = (
                max(options.since or 0, revision)
                if options.send_initial_events
                else options.since or revision
            )
            missed = self._client.events_since(cache, scope, since)
        except Expired as error:
            return web.Response(body=_event_line("ERROR", error.status()), content_type=JSON)
        kinds: Iterable[EventType] = repeat(EventType.ADDED)
        if options.send_initial_events:
            objects = cache.select(scope)
        else:
            kinds, objects = [event.kind for event in missed], [event.obj for event in missed]
        watcher = _HttpWatcher(self, request.transport, output)
        convert = partial(self._client.converted, output.resource)
        converting = (
            None if conversion_webhook(output.resource) is None else ConvertingWatcher(convert, watcher)
        )
        with cache.watching(scope, converting or watcher):
            initial_lines: Iterable[bytes] = map(
                _event_line, kinds, map(output.convert, await convert(objects))
            )
            if options.send_initial_events_end:
                end = _bookmark_line(output, revision, annotations={"k8s.io/initial-events-end": "true"})
                initial_lines = chain(initial_lines, [end])
            await response.prepare(request)
            await write_batches(response, batch_bytes(initial_lines))
            watcher.start_streaming()
            if converting:
                await _convert_until_ended(converting, watcher, options.timeout)
            else:
                await self._wait_until_ended(watcher, output, options)
            watcher.flush()
        return response

    def flush_soon(self, watcher: _HttpWatcher) -> None:
        if not self._unflushed:
            self._flushed_at_revision = self._client.store.revision
            self._loop.call_soon(self._flush)
        self._unflushed.append(watcher)

    def _flush(self) -> None:
        """Flush a limited number of watchers, and leave the rest for later so that writes can run in between.

        A TLS write costs the same for one event as for ten, so each watcher gets all its pending events in
        one write."""
        for _ in range(min(_WATCHERS_PER_FLUSH, len(self._unflushed))):
            self._unflushed.popleft().flush()
        before, self._flushed_at_revision = self._flushed_at_revision, self._client.store.revision
        if self._unflushed:
            busy = before != self._flushed_at_revision
            self._loop.call_later(_BUSY_PAUSE_SECONDS if busy else _PAUSE_SECONDS, self._flush)

    async def _wait_until_ended(
        self, watcher: _HttpWatcher, output: ResponseFormat, options: _WatchOptions
    ) -> None:
        """Send bookmarks until the watch ends or times out. Their intervals are random, so that thousands are
        never sent at once."""
        deadline = self._loop.time() + options.timeout
        while not watcher.ended.done():
            left = deadline - self._loop.time()
            pause = BOOKMARK_SECONDS * random.uniform(1, 2) if options.bookmarks else math.inf
            await asyncio.wait((watcher.ended,), timeout=min(left, pause))
            if options.bookmarks:
                watcher.send(_http_chunk(_bookmark_line(output, self._client.store.revision)))
            if left <= pause:
                return


async def _convert_until_ended(converting: ConvertingWatcher, watcher: _HttpWatcher, seconds: float) -> None:
    """It sends no bookmarks, which could overtake an event that is at the webhook."""
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(converting.run(), None if seconds == math.inf else seconds)
    except ApiError as error:
        watcher.send(_http_chunk(_event_line("ERROR", error.status())))
