"""Watches over HTTP. An event is framed once, and the same bytes go straight to each watcher's transport."""

import asyncio
import logging
import math
import random
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

import orjson
from aiohttp import HttpVersion11, web

from covey.api.errors import BadRequest, Expired
from covey.api.objects import Obj
from covey.api.selectors import Scope
from covey.api.verbs import EventType
from covey.apiserver.http.codec import JSON, slices, write_slices
from covey.apiserver.http.negotiation import Form
from covey.apiserver.local_client import LocalClient
from covey.apiserver.request_bodies import bad_list_option
from covey.apiserver.request_info import flag, number
from covey.store.changes import Event

log = logging.getLogger(__name__)

MAX_UNREAD_BYTES = 8 * 1024 * 1024
BOOKMARK_SECONDS = 30.0
_WATCHERS_A_TURN = 64  # about a millisecond


@dataclass(frozen=True, slots=True)
class _Options:
    since: int | None  # None: from now
    initial: bool  # start with ADDED for each object
    marks_initial_end: bool
    bookmarks: bool
    timeout: float

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> "_Options":
        since, bookmarks = number(query, "resourceVersion") or None, flag(query, "allowWatchBookmarks")
        explicit, match = "sendInitialEvents" in query, query.get("resourceVersionMatch", "")
        if match != ("NotOlderThan" if explicit else ""):
            detail = (
                "a watch takes resourceVersionMatch=NotOlderThan together with sendInitialEvents, or neither"
            )
            raise bad_list_option("resourceVersionMatch", detail)
        initial = flag(query, "sendInitialEvents") if explicit else since is None
        timeout = number(query, "timeoutSeconds") or math.inf
        return cls(since, initial, explicit and initial and bookmarks, bookmarks, timeout)


def _line(kind: str, obj: Obj) -> bytes:
    return orjson.dumps({"type": kind, "object": obj}, option=orjson.OPT_APPEND_NEWLINE)


def _chunk(line: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(line), line)


def _bookmark(form: Form, revision: int, **metadata: Obj) -> bytes:
    return _line(EventType.BOOKMARK, form.bookmark({"resourceVersion": str(revision), **metadata}))


class _HttpWatcher:
    __slots__ = ("_form", "_form_key", "_frames", "_held_bytes", "_transport", "_watches", "ended")

    def __init__(self, watches: "Watches", transport: asyncio.Transport, form: Form) -> None:
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._watches = watches
        self._transport = transport
        self._form = form
        self._form_key = f"{form.resource.api_version} {form.conversion} {form.include}"
        self._frames: list[bytes] = []
        self._held_bytes: int | None = 0  # live events wait behind the opening ones; None after that

    def deliver(self, event: Event) -> None:
        frame = event.frames.get(self._form_key)
        if frame is None:
            try:
                frame = event.frames[self._form_key] = _chunk(_line(event.kind, self._form.one(event.obj)))
            except Exception:  # this runs inside a commit, which other watchers and the writer wait on
                log.exception("encoding a watch event")
                self._transport.abort()
                return
        self.send(frame)

    def send(self, frame: bytes) -> None:
        if self._held_bytes is not None:
            self._held_bytes += len(frame)
            if self._held_bytes > MAX_UNREAD_BYTES:
                self._disconnect()
                return
        elif not self._frames:
            self._watches.flush_soon(self)
        self._frames.append(frame)

    def go_live(self) -> None:
        self._held_bytes = None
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
        """It resumes from the last event that it read, so nothing is skipped."""
        if not self._transport.is_closing():
            self._watches.too_slow += 1
            self._transport.abort()


class Watches:
    def __init__(self, client: LocalClient) -> None:
        self.too_slow = 0
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._unflushed: deque[_HttpWatcher] = deque()

    async def serve(self, request: web.Request, form: Form, scope: Scope) -> web.StreamResponse:
        options = _Options.parse(request.query)
        cache, scope = self._client.locate(form.resource, scope)
        if request.version < HttpVersion11 or request.transport is None:
            raise BadRequest("a watch needs HTTP/1.1")
        response = web.StreamResponse(headers={"Content-Type": JSON, "Cache-Control": "no-cache, private"})
        revision = self._client.store.revision
        try:
            # With initial events, `since` is only a floor, so it cannot be too old.
            since = max(options.since or 0, revision) if options.initial else options.since or revision
            opening: Iterable[bytes] = (
                _line(event.kind, form.one(event.obj)) for event in self._client.missed(cache, scope, since)
            )
        except Expired as error:
            return web.Response(body=_line("ERROR", error.status()), content_type=JSON)
        if options.initial:
            opening = (_line(EventType.ADDED, form.one(obj)) for obj in cache.select(scope))
        if options.marks_initial_end:
            opening = chain(
                opening, [_bookmark(form, revision, annotations={"k8s.io/initial-events-end": "true"})]
            )
        watcher = _HttpWatcher(self, request.transport, form)
        with cache.watching(scope, watcher):
            await response.prepare(request)
            await write_slices(response, slices(opening))
            watcher.go_live()
            await self._keep(watcher, form, options)
            watcher.flush()
        return response

    def flush_soon(self, watcher: _HttpWatcher) -> None:
        if not self._unflushed:
            self._loop.call_soon(self._flush)
        self._unflushed.append(watcher)

    def _flush(self) -> None:
        """A TLS write costs the same for one event as for ten. So a crowd is served in turns, with
        writers in between, and each watcher gets in one write all that has gathered since its last turn."""
        for _ in range(min(_WATCHERS_A_TURN, len(self._unflushed))):
            self._unflushed.popleft().flush()
        if self._unflushed:
            self._loop.call_later(0.001, self._flush)

    async def _keep(self, watcher: _HttpWatcher, form: Form, options: _Options) -> None:
        """Until the watch ends. Bookmarks come at random intervals, so that thousands never come at once."""
        deadline = self._loop.time() + options.timeout
        while not watcher.ended.done():
            left = deadline - self._loop.time()
            pause = BOOKMARK_SECONDS * random.uniform(1, 2) if options.bookmarks else math.inf
            await asyncio.wait((watcher.ended,), timeout=min(left, pause))
            if options.bookmarks:
                watcher.send(_chunk(_bookmark(form, self._client.store.revision)))
            if left <= pause:
                return
