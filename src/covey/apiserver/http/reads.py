"""GET of a resource: one object, a list or a watch."""

from collections.abc import Mapping

from aiohttp import web

from covey.api.errors import ApiError, BadRequest
from covey.api.objects import Key
from covey.api.resources import Resource
from covey.api.selectors import FieldSelector, FieldTerm, Scope
from covey.apiserver.http.codec import respond, respond_with_list
from covey.apiserver.http.negotiation import Form, negotiate
from covey.apiserver.http.pagination import Pager, Position
from covey.apiserver.http.watches import Watches
from covey.apiserver.local_client import LocalClient
from covey.apiserver.registry.scale import SCALE
from covey.apiserver.request_bodies import bad_list_option
from covey.apiserver.request_info import Call, number


class RevisionTooLarge(ApiError):
    """Clients list afresh only on exactly this status."""

    code, reason = 504, "Timeout"


def scope_of(call: Call, query: Mapping[str, str]) -> Scope:
    scope = Scope.parse(call.namespace, query.get("labelSelector", ""), query.get("fieldSelector", ""))
    if not call.name:
        return scope
    terms = {*scope.fields.terms, FieldTerm("metadata.name", True, call.name)}
    return Scope(scope.namespace, scope.labels, FieldSelector(tuple(sorted(terms))))


class Reads:
    def __init__(self, client: LocalClient) -> None:
        self.watches = Watches(client)
        self._client = client
        self._pager = Pager()

    async def serve(self, request: web.Request, call: Call, resource: Resource) -> web.StreamResponse:
        query = request.query
        form = Form(resource, negotiate(request.headers.get("Accept", "")), query.get("includeObject", ""))
        if form.include not in ("", "None", "Metadata", "Object"):
            raise BadRequest("includeObject must be None, Metadata or Object")
        if call.verb == "get":
            key = Key(call.namespace, call.name)
            if call.subresource == "scale":
                obj = await self._client.get(resource, key, call.subresource)
                return respond(form._replace(resource=SCALE).one(obj))
            return respond(form.one(self._client.stored(resource, key)))
        if call.verb == "watch":
            return await self.watches.serve(request, form, scope_of(call, query))
        cache, scope = self._client.locate(resource, scope_of(call, query))
        objects, metadata = self._pager.page(cache, scope, self._position(query), number(query, "limit") or 0)
        return await respond_with_list(request, form.envelope(metadata), form.members(objects))

    def _position(self, query: Mapping[str, str]) -> Position:
        asked, match = number(query, "resourceVersion"), query.get("resourceVersionMatch")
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
                raise bad_list_option(field, f"{field} {detail}")
        if token:
            if (position := Position.parse(token)).revision > current:
                raise BadRequest("invalid continue token")
            return position
        if asked and asked > current:
            cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
            message = f"Timeout: Too large resource version: {asked}, current: {current}"
            raise RevisionTooLarge(message, {"causes": [cause], "retryAfterSeconds": 1})
        exact = match == "Exact" or (not match and number(query, "limit"))
        return Position(asked if asked and exact else current)
