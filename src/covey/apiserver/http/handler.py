"""Authenticates, authorizes and routes a request, like kube-apiserver's handler chain."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from aiohttp import web

from covey.api.crds import deprecation_warning
from covey.api.errors import ApiError, BadRequest, Unauthorized
from covey.api.objects import Key, Obj
from covey.api.resources import API_SERVICES, NAMESPACES, PODS, Resource
from covey.apiserver.admission.attributes import Attributes
from covey.apiserver.auth.authorizer import Authorizer
from covey.apiserver.auth.reviews import review
from covey.apiserver.auth.user import UserInfo
from covey.apiserver.http import aggregated_discovery, codec, discovery
from covey.apiserver.http.discovery import BINDINGS, METRICS_RESOURCES, REVIEW_RESOURCES
from covey.apiserver.http.metrics import Metrics
from covey.apiserver.http.reads import ReadHandler
from covey.apiserver.http.writes import WriteHandler
from covey.apiserver.local_client import LocalClient
from covey.apiserver.registry.served_resources import method_not_allowed, unknown_resource
from covey.apiserver.registry.write_request import WriteRequest
from covey.apiserver.request_bodies import field_of
from covey.apiserver.request_info import RequestInfo, parse_request_info
from covey.client.pod_streams import PodStreams
from covey.linux.threads import ThreadPool

if TYPE_CHECKING:
    from covey.apiserver.http.aggregator import Aggregator

log = logging.getLogger(__name__)

WaitForNetwork = Callable[[], Awaitable[None]]
#: By path: what the embedded cluster does with the body of a POST, and what it answers.
PostRoutes = Mapping[str, Callable[[Obj], Awaitable[Obj | None]]]

_UNSTORED_RESOURCES = REVIEW_RESOURCES | METRICS_RESOURCES | {("", "v1", BINDINGS.plural): BINDINGS}
_OPENAPI_THREAD = ThreadPool("openapi")
_HEALTH_PATHS = ("/healthz", "/livez", "/readyz")
_UPGRADE_SUBRESOURCES = ("exec", "attach", "portforward")
_STREAM_SUBRESOURCES = ("log", *_UPGRADE_SUBRESOURCES)


class ApiHandler:
    def __init__(
        self,
        client: LocalClient,
        streams: PodStreams | None,
        network_settled: WaitForNetwork | None,
        post_routes: PostRoutes,
    ) -> None:
        self._post_routes = post_routes
        self._client = client
        self._streams = streams
        self._network_settled = network_settled
        self._authorizer = Authorizer(client.registry)
        self._reads = ReadHandler(client)
        self._writes = WriteHandler(client, self._authorizer)
        self._metrics = Metrics()
        self._aggregator: Aggregator | None = None

    async def run_aggregator(self) -> None:
        """Does nothing until there is an APIService, or where its pods are only simulated."""
        needed = asyncio.Event()
        self._client.store.add_write_handler(API_SERVICES.id, lambda _old, _new: needed.set())
        await needed.wait()
        if self._client.registry.outbound.new_socket:
            from covey.apiserver.http.aggregator import Aggregator

            self._aggregator = Aggregator(self._client)
            await self._aggregator.run()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Answer one request. Any error becomes a Status."""
        started, verb, resource_id = time.monotonic(), "", ""
        response: web.StreamResponse
        try:
            if request.method in ("GET", "HEAD") and request.rel_url.raw_path in _HEALTH_PATHS:
                return self._health(request.rel_url.raw_path)
            _require_utf8(request)
            user = self._authenticate(request)
            info = parse_request_info(request.method, request.rel_url.raw_path, request.query)
            if info.subresource in _UPGRADE_SUBRESOURCES and info.verb == "get":
                info = info._replace(verb="create")  # a WebSocket opens with GET, but is authorized as create
            self._authorizer.authorize(user, info)
            if self._aggregator and (api_service := self._aggregator.find(*_group_and_version(request))):
                response = await self._aggregator.serve(request, api_service, user)
            elif info.plural:
                resource = self._find_resource(info)
                verb = "connect" if info.subresource in _STREAM_SUBRESOURCES else info.verb
                resource_id = resource.id
                response = await self._serve_resource(request, info, resource, user)
                if (notice := deprecation_warning(resource)) and not response.prepared:
                    response.headers.add("Warning", codec.warning(notice))
            else:
                response = await self._serve_non_resource(request, info)
        except (ConnectionError, web.HTTPException):
            raise
        except Exception as error:
            failure = _as_api_error(error, request)
            if request.writer.output_size:  # the response has begun, so no Status can be sent
                raise ConnectionAbortedError from error
            response = codec.respond(failure.status(), failure.code)
        self._metrics.observe(verb, resource_id, response.status, time.monotonic() - started)
        return response

    def _authenticate(self, request: web.Request) -> UserInfo:
        """The bearer token's user, or the user that it impersonates."""
        headers = request.headers
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        user = self._client.tokens.authenticate(token.strip()) if scheme.lower() == "bearer" else None
        if user is None:
            raise Unauthorized("Unauthorized")
        if name := headers.get("Impersonate-User"):
            return self._authorizer.impersonate(user, name, headers.getall("Impersonate-Group", ()))
        if "Impersonate-Group" in headers:
            raise BadRequest("Impersonate-Group needs Impersonate-User")
        return user

    def _find_resource(self, info: RequestInfo) -> Resource:
        """The served resource. Raises 404 or 405 if the URL or the verb does not fit it."""
        address = (info.group, info.version, info.plural)
        resource = _UNSTORED_RESOURCES.get(address) or self._client.served_resources.find(*address)
        if info.subresource and info.subresource not in resource.subresources:
            raise unknown_resource()
        is_the_namespace = resource is NAMESPACES and info.name == info.namespace
        if not resource.namespaced and info.namespace and not is_the_namespace:
            raise unknown_resource()
        lacks_namespace = resource.namespaced and not info.namespace and info.verb not in ("list", "watch")
        if lacks_namespace and info.name:
            raise unknown_resource()
        if info.subresource == "proxy" and info.namespace:
            return resource
        needs_name = info.verb in ("update", "patch") or (info.verb == "create" and bool(info.subresource))
        misnamed = info.verb in ("update", "patch", "create") and bool(info.name) != needs_name
        if lacks_namespace or misnamed or info.verb not in discovery.verbs_of(resource, info.subresource):
            raise method_not_allowed()
        return resource

    async def _serve_resource(
        self, request: web.Request, info: RequestInfo, resource: Resource, user: UserInfo
    ) -> web.StreamResponse:
        if not resource.namespaced:
            info = info._replace(namespace="")  # only RBAC takes a Namespace to be in its own namespace
        if (
            info.subresource in (*_UPGRADE_SUBRESOURCES, "proxy")
            and self._client.registry.admission.has_hooks
        ):
            await self._admit_connection(request, info, resource, user)
        if info.subresource == "proxy":
            from covey.apiserver.http.proxy import serve_proxy

            return await serve_proxy(request, info, resource, self._client)
        if resource is BINDINGS:
            body = codec.decode(await codec.read_body(request), codec.media_type(request))
            target = info._replace(name=field_of(body, "metadata.name", str) or "", subresource="binding")
            return await self._writes.serve(request, target, PODS, user)
        if info.subresource in _STREAM_SUBRESOURCES:
            from covey.apiserver.streams.subresources import serve_stream

            pod = await self._client.get(resource, Key(info.namespace, info.name))
            return await serve_stream(request, pod, info.subresource, self._streams)
        if (info.group, info.version, info.plural) in REVIEW_RESOURCES:
            body = codec.decode(await codec.read_body(request), codec.media_type(request))
            return codec.respond(
                review(resource, body, user, info.namespace, self._authorizer, self._client.tokens), 201
            )
        if (info.group, info.version, info.plural) in METRICS_RESOURCES:
            from covey.apiserver.http.resource_metrics import serve_resource_metrics

            return await serve_resource_metrics(request, info, resource, self._client, self._streams)
        if info.verb in ("get", "list", "watch"):
            return await self._reads.serve(request, info, resource)
        return await self._writes.serve(request, info, resource, user)

    async def _admit_connection(
        self, request: web.Request, info: RequestInfo, resource: Resource, user: UserInfo
    ) -> None:
        from covey.apiserver.admission.connect import connect_options
        from covey.apiserver.http.proxy import proxied_path

        query = {name: request.query.getall(name) for name in request.query}
        options = connect_options(resource, info.subresource, query, proxied_path(request))
        write = WriteRequest(resource, Key(info.namespace, info.name), info.subresource, user=user)
        await self._client.commit(
            self._client.registry.admission.admit, Attributes(write, "CONNECT", options, None)
        )

    async def _serve_non_resource(self, request: web.Request, info: RequestInfo) -> web.Response:
        path = info.path
        if info.verb == "post" and (route := self._post_routes.get(path)):
            body = codec.decode(await codec.read_body(request), codec.media_type(request))
            return codec.respond(await route(body) or {})
        if info.verb != "get":
            raise method_not_allowed()
        if path == "/readyz/network":
            if self._network_settled:
                await self._network_settled()
            return web.Response(text="ok")
        if path == "/metrics":
            text = await self._metrics.render(
                self._client.store, self._reads.watches.flusher.terminated_watchers
            )
            return web.Response(
                body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
            )
        if path == "/openapi/v2":
            from covey.apiserver.http import openapi_v2

            as_protobuf, served = (
                openapi_v2.PROTOBUF in request.headers.get("Accept", ""),
                self._client.served_resources.served(),
            )
            schemas = await _OPENAPI_THREAD.run(openapi_v2.encoded, served, as_protobuf=as_protobuf)
            return web.Response(
                body=schemas, content_type="application/octet-stream" if as_protobuf else codec.JSON
            )
        if path in ("/api", "/apis") and discovery.AGGREGATED in request.headers.get("Accept", ""):
            listing = discovery.aggregated(self._client.served_resources.served(), core=path == "/api")
            if self._aggregator and path == "/apis":
                listing["items"] = aggregated_discovery.with_aggregated_groups(
                    listing["items"], self._aggregator.listings()
                )
            return codec.respond(listing, media=discovery.AGGREGATED)
        if (document := self._document(path, request.host)) is None:
            raise unknown_resource()
        return codec.respond(document)

    def _document(self, path: str, host: str) -> Obj | None:
        served = self._client.served_resources.served()
        if path.startswith("/openapi/v3"):
            from covey.apiserver.http import openapi

            rest = path.removeprefix("/openapi/v3")
            return openapi.document(served, rest.removeprefix("/")) if rest else openapi.index(served)
        if self._aggregator and path.startswith("/apis") and path.count("/") < 3:
            own = discovery.document(served, "/apis", host) or {}
            groups = aggregated_discovery.with_legacy_groups(own["groups"], self._aggregator.listings())
            named = (
                {"kind": "APIGroup", "apiVersion": "v1", **g} for g in groups if path == f"/apis/{g['name']}"
            )
            return own | {"groups": groups} if path == "/apis" else next(named, None)
        return discovery.version() if path == "/version" else discovery.document(served, path, host)

    def _health(self, path: str) -> web.Response:
        if path != "/livez" and self._client.store.failure:
            return web.Response(status=503, text="[-]store failed: the last write could not be stored\n")
        return web.Response(text="ok")


def _group_and_version(request: web.Request) -> tuple[str, str]:
    root, group, version = [*request.rel_url.raw_path.split("/", 4), "", ""][1:4]
    return (group, version) if root == "apis" else ("", "")


def _require_utf8(request: web.Request) -> None:
    """Refuse a URL or a header that is not UTF-8, because no error message could quote it."""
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
