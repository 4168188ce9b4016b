"""Every request's way: who is it, may they, and which part answers."""

import logging
import time
from collections.abc import Awaitable, Callable

from aiohttp import web

from covey.api.crds import deprecation_of
from covey.api.errors import ApiError, BadRequest
from covey.api.objects import Key, Obj
from covey.api.resources import NAMESPACES, Resource
from covey.apiserver.auth.authorizer import Access
from covey.apiserver.auth.reviews import REVIEWS, review
from covey.apiserver.auth.tokens import User
from covey.apiserver.http import codec, discovery
from covey.apiserver.http.metrics import Metrics
from covey.apiserver.http.reads import Reads
from covey.apiserver.http.writes import Writes
from covey.apiserver.local_client import LocalClient
from covey.apiserver.registry.served_resources import unknown_resource, wrong_method
from covey.apiserver.request_info import Call, parse_call
from covey.client.pod_streams import PodStreams

log = logging.getLogger(__name__)

Settled = Callable[[], Awaitable[None]]

_HEALTH = ("/healthz", "/livez", "/readyz")
_CONVERSATIONS = ("exec", "attach", "portforward")
_STREAMS = ("log", *_CONVERSATIONS)


class Routes:
    def __init__(
        self, client: LocalClient, streams: PodStreams | None, network_settled: Settled | None
    ) -> None:
        self._client = client
        self._streams = streams
        self._network_settled = network_settled
        self._access = Access(client.registry, client.tokens)
        self._reads = Reads(client)
        self._writes = Writes(client, self._access)
        self._metrics = Metrics()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        started, verb, resource_id = time.monotonic(), "", ""
        response: web.StreamResponse
        try:
            if request.method in ("GET", "HEAD") and request.rel_url.raw_path in _HEALTH:
                return self._health(request.rel_url.raw_path)
            _refuse_raw_bytes(request)
            user = self._user(request)
            call = parse_call(request.method, request.rel_url.raw_path, request.query)
            if call.subresource in _CONVERSATIONS and call.verb == "get":
                call = call._replace(verb="create")  # a WebSocket opens with GET, yet it is no read
            self._access.authorize(user, call)
            if call.plural:
                resource = self._resource(call)
                verb, resource_id = "connect" if call.subresource in _STREAMS else call.verb, resource.id
                response = await self._serve_resource(request, call, resource, user)
                if (notice := deprecation_of(resource)) and not response.prepared:
                    response.headers.add("Warning", codec.warning(notice))
            else:
                response = await self._serve_path(request, call)
        except (ConnectionError, web.HTTPException):
            raise
        except Exception as error:
            failure = _as_api_error(error, request)
            if request.writer.output_size:  # too late for a Status
                raise ConnectionAbortedError from error
            response = codec.respond(failure.status(), failure.code)
        self._metrics.observe(verb, resource_id, response.status, time.monotonic() - started)
        return response

    def _user(self, request: web.Request) -> User:
        headers = request.headers
        user = self._access.authenticate(headers.get("Authorization", ""))
        if name := headers.get("Impersonate-User"):
            return self._access.impersonate(user, name, headers.getall("Impersonate-Group", ()))
        if "Impersonate-Group" in headers:
            raise BadRequest("Impersonate-Group needs Impersonate-User")
        return user

    def _resource(self, call: Call) -> Resource:
        address = (call.group, call.version, call.plural)
        resource = REVIEWS.get(address) or self._client.catalog.find(*address)
        if call.subresource and call.subresource not in resource.subresources:
            raise unknown_resource()
        is_the_namespace = resource is NAMESPACES and call.name == call.namespace
        if not resource.namespaced and call.namespace and not is_the_namespace:
            raise unknown_resource()
        spans_namespaces = resource.namespaced and not call.namespace and call.verb not in ("list", "watch")
        if spans_namespaces and call.name:
            raise unknown_resource()
        needs_name = call.verb in ("update", "patch") or (call.verb == "create" and bool(call.subresource))
        misnamed = call.verb in ("update", "patch", "create") and bool(call.name) != needs_name
        if spans_namespaces or misnamed or call.verb not in discovery.verbs_of(resource, call.subresource):
            raise wrong_method()
        return resource

    async def _serve_resource(
        self, request: web.Request, call: Call, resource: Resource, user: User
    ) -> web.StreamResponse:
        if not resource.namespaced:
            call = call._replace(namespace="")  # RBAC counts a namespace as being inside itself
        if call.subresource in _STREAMS:
            from covey.apiserver.streams.subresources import serve_stream

            pod = await self._client.get(resource, Key(call.namespace, call.name))
            return await serve_stream(request, pod, call.subresource, self._streams)
        if (call.group, call.version, call.plural) in REVIEWS:
            body = codec.decode(await codec.read_body(request), codec.media_type(request))
            return codec.respond(
                review(resource, body, user, call.namespace, self._access, self._client.tokens), 201
            )
        if call.verb in ("get", "list", "watch"):
            return await self._reads.serve(request, call, resource)
        return await self._writes.serve(request, call, resource, user)

    async def _serve_path(self, request: web.Request, call: Call) -> web.Response:
        path = call.path
        if call.verb != "get":
            raise wrong_method()
        if path == "/readyz/network":
            if self._network_settled:
                await self._network_settled()
            return web.Response(text="ok")
        if path == "/metrics":
            text = self._metrics.render(self._client.store, self._reads.watches.too_slow)
            return web.Response(
                body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
            )
        if path == "/openapi/v2":  # an empty protobuf document: clients then leave validation to the server
            return web.Response(body=b"", content_type="application/octet-stream")
        if path in ("/api", "/apis") and discovery.AGGREGATED in request.headers.get("Accept", ""):
            listing = discovery.aggregated(self._client.catalog.served(), core=path == "/api")
            return codec.respond(listing, media=discovery.AGGREGATED)
        if (document := self._document(path, request.host)) is None:
            raise unknown_resource()
        return codec.respond(document)

    def _document(self, path: str, host: str) -> Obj | None:
        served = self._client.catalog.served()
        if path.startswith("/openapi/v3"):
            from covey.apiserver.http import openapi

            rest = path.removeprefix("/openapi/v3")
            return openapi.document(served, rest.removeprefix("/")) if rest else openapi.index(served)
        return discovery.version() if path == "/version" else discovery.document(served, path, host)

    def _health(self, path: str) -> web.Response:
        if path != "/livez" and self._client.store.failure:
            return web.Response(status=503, text="[-]store failed: the last write could not be stored\n")
        return web.Response(text="ok")


def _refuse_raw_bytes(request: web.Request) -> None:
    """Bytes that are not UTF-8 could not be quoted in any answer."""
    try:
        "".join((request.raw_path, *request.headers.values())).encode()
    except UnicodeEncodeError:
        raise BadRequest("the URL and the headers must be valid UTF-8") from None


def _as_api_error(error: Exception, request: web.Request) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RecursionError):
        return BadRequest("the request is nested too deeply")
    log.error("%s %r failed", request.method, request.path, exc_info=error)
    return ApiError(f"Internal error occurred: {error!r}")
