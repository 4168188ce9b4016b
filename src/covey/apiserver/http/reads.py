"""Handles the get and list verbs, and passes watches on."""

from collections.abc import Iterable, Mapping

import orjson
from aiohttp import web

from covey.api.errors import ApiError, BadRequest
from covey.api.objects import Key
from covey.api.resources import Resource
from covey.api.selectors import FieldSelector, FieldTerm, Scope
from covey.apiserver.http.codec import respond, respond_with_list
from covey.apiserver.http.list_cache import ListCache, ListKey
from covey.apiserver.http.negotiation import ResponseFormat, negotiate
from covey.apiserver.http.pagination import ContinueToken, Paginator
from covey.apiserver.http.watches import WatchHandler
from covey.apiserver.local_client import LocalClient
from covey.apiserver.registry.scale import SCALE
from covey.apiserver.request_bodies import invalid_list_option
from covey.apiserver.request_info import RequestInfo, query_int


class ResourceVersionTooLarge(ApiError):
    """client-go lists again only if it gets exactly this status."""

    code, reason = 504, "Timeout"


def scope_of(info: RequestInfo, query: Mapping[str, str]) -> Scope:
    """The request's namespace and selectors. A name in the URL becomes a field selector."""
    scope = Scope.parse(info.namespace, query.get("labelSelector", ""), query.get("fieldSelector", ""))
    if not info.name:
        return scope
    terms = {*scope.fields.terms, FieldTerm("metadata.name", True, info.name)}
    return Scope(scope.namespace, scope.labels, FieldSelector(tuple(sorted(terms))))


class ReadHandler:
    def __init__(self, client: LocalClient) -> None:
        self.watches = WatchHandler(client)
        self._client = client
        self._paginator = Paginator()
        self._lists = ListCache()

    async def serve(self, request: web.Request, info: RequestInfo, resource: Resource) -> web.StreamResponse:
        query = request.query
        output = ResponseFormat(
            resource, negotiate(request.headers.get("Accept", "")), query.get("includeObject", "")
        )
        if output.include_object not in ("", "None", "Metadata", "Object"):
            raise BadRequest("includeObject must be None, Metadata or Object")
        if info.verb == "get":
            key = Key(info.namespace, info.name)
            if info.subresource == "scale":
                obj = await self._client.get(resource, key, info.subresource)
                return respond(output._replace(resource=SCALE).convert(obj))
            (obj,) = await self._client.converted(resource, [self._client.get_stored(resource, key)])
            return respond(output.convert(obj))
        if info.verb == "watch":
            return await self.watches.serve(request, output, scope_of(info, query))
        cache, scope = self._client.watch_cache_for(resource, scope_of(info, query))
        return await self._list(request, ListKey(cache, scope, output, query_int(query, "limit") or 0))

    async def _list(self, request: web.Request, key: ListKey) -> web.StreamResponse:
        cache, scope, output, limit = key
        position = self._list_position(request.query)
        cacheable = key.is_cacheable and position == ContinueToken(self._client.store.revision)
        if cacheable and (joined := self._lists.get(key, position.revision)):
            empty_list = output.empty_list({"resourceVersion": str(position.revision)})
            return await respond_with_list(request, empty_list, [joined])
        objects, metadata = self._paginator.page(cache, scope, position, limit)
        items: Iterable[bytes] = map(
            orjson.dumps, output.items(await self._client.converted(output.resource, objects))
        )
        if cacheable and "continue" not in metadata:
            items = self._lists.recording(key, position.revision, items)
        return await respond_with_list(request, output.empty_list(metadata), items)

    def _list_position(self, query: Mapping[str, str]) -> ContinueToken:
        """Validate the ListOptions, and return the revision and key at which the list starts."""
        asked, match = query_int(query, "resourceVersion"), query.get("resourceVersionMatch")
        token, current = query.get("continue"), self._client.store.revision
        for field, refused, detail in (
            ("resourceVersionMatch", match not in (None, "", "Exact", "NotOlderThan"), "is not supported"),
            (
                "resourceVersionMatch",
                match and asked is None,
                "is forbidden unless resourceVersion is provided",
            ),
            ("resourceVersionMatch", match == "Exact" and not asked, 'is forbidden for resourceVersion "0"'),
            ("resourceVersion", token and asked, "is forbidden when continue is provided"),
            ("sendInitialEvents", "sendInitialEvents" in query, "is forbidden for list"),
        ):
            if refused:
                raise invalid_list_option(field, f"{field} {detail}")
        if token:
            if (position := ContinueToken.parse(token)).revision > current:
                raise BadRequest("invalid continue token")
            return position
        if asked and asked > current:
            cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
            message = f"Timeout: Too large resource version: {asked}, current: {current}"
            raise ResourceVersionTooLarge(message, {"causes": [cause], "retryAfterSeconds": 1})
        exact = match == "Exact" or (not match and query_int(query, "limit"))
        return ContinueToken(asked if asked and exact else current)
