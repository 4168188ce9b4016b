"""Handles the watch verb, until the initial events have been sent."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat

from aiohttp import HttpVersion11, web

from covey.api.crds import conversion_webhook
from covey.api.errors import BadRequest, Expired
from covey.api.selectors import Scope
from covey.api.verbs import EventType
from covey.apiserver.http.codec import JSON, batch_bytes, write_batches
from covey.apiserver.http.converting_watcher import ConvertingWatcher
from covey.apiserver.http.detached_response import DetachedResponse
from covey.apiserver.http.negotiation import ResponseFormat
from covey.apiserver.http.watcher import Flusher, HttpWatcher, bookmark_line, event_line
from covey.apiserver.local_client import LocalClient
from covey.apiserver.request_bodies import invalid_list_option
from covey.apiserver.request_info import query_flag, query_int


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


class WatchHandler:
    def __init__(self, client: LocalClient) -> None:
        self.flusher = Flusher(client.store)
        self._client = client

    async def serve(self, request: web.Request, output: ResponseFormat, scope: Scope) -> web.StreamResponse:
        options = _WatchOptions.parse(request.query)
        cache, scope = self._client.watch_cache_for(output.resource, scope)
        if request.version < HttpVersion11 or request.transport is None:
            raise BadRequest("a watch needs HTTP/1.1")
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
            return web.Response(body=event_line("ERROR", error.status()), content_type=JSON)
        kinds: Iterable[EventType] = repeat(EventType.ADDED)
        if options.send_initial_events:
            objects = cache.select(scope)
        else:
            kinds, objects = [event.kind for event in missed], [event.obj for event in missed]
        watcher = HttpWatcher(self.flusher, request.transport, output)
        convert = partial(self._client.converted, output.resource)
        converting = (
            None if conversion_webhook(output.resource) is None else ConvertingWatcher(convert, watcher)
        )
        response = DetachedResponse(watcher, {"Content-Type": JSON, "Cache-Control": "no-cache, private"})
        watcher.watch(cache, scope, converting)
        try:
            initial_lines: Iterable[bytes] = map(
                event_line, kinds, map(output.convert, await convert(objects))
            )
            if options.send_initial_events_end:
                end = bookmark_line(output, revision, annotations={"k8s.io/initial-events-end": "true"})
                initial_lines = chain(initial_lines, [end])
            await response.prepare(request)
            await write_batches(response, batch_bytes(initial_lines))
            if request.transport is None or request.transport.is_closing():
                raise ConnectionResetError
        except BaseException:
            watcher.stop()
            raise
        watcher.start_streaming(options.timeout, options.bookmarks, converting)
        return response
