"""`Client` and `PodStreams` over HTTP, for covey's API server and for kube-apiserver."""

import asyncio
import random
from collections.abc import AsyncGenerator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from covey.api.errors import ApiError, BadRequest, Expired, not_found
from covey.api.objects import Key, Obj, dig, format_time, resource_version_of
from covey.api.resources import PODS, Resource
from covey.api.selectors import EVERYTHING, Scope
from covey.api.verbs import PLAIN_WRITE, EventType, Listing, PatchType, Propagation, Transform, WriteOptions
from covey.client.discovery import discover
from covey.client.interface import OnEvent
from covey.client.kubeconfig import RestConfig
from covey.client.pod_streams import ExecSession, LogOptions

if TYPE_CHECKING:
    from covey.client.transport import Transport

PAGE_SIZE = 500
#: A decoded pod or node takes about 50 KiB, and a process keeps the memory of its largest page.
_TRANSFORMED_PAGE_SIZE = 100
#: Servers send a bookmark each minute, so a watch that is quiet for longer is taken for dead.
WATCH_IDLE_SECONDS = 90.0

_Query = list[tuple[str, str]]


class HttpClient:
    """Use it as an async context manager. The methods are described on `Client` and `PodStreams`."""

    _transport: "Transport"

    def __init__(
        self,
        config: RestConfig,
        *,
        page_size: int = PAGE_SIZE,
        watch_idle_timeout: float = WATCH_IDLE_SECONDS,
    ) -> None:
        self.config = config
        self._page_size = page_size
        self._watch_idle_timeout = watch_idle_timeout

    async def __aenter__(self) -> Self:
        from covey.client.transport import Transport  # aiohttp is slow to import

        self._transport = Transport(self.config)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()

    async def get_raw(self, path: str) -> bytes:
        """GET a path whose body is not JSON, such as `/readyz` or `/metrics`."""
        return await self._transport.raw("GET", path)

    async def post_and_wait(self, path: str, body: Obj) -> bytes:
        """POST to a path that is no resource's, and wait for as long as the work takes."""
        return await self._transport.raw("POST", path, body=body, answer_seconds=None)

    async def resources(self) -> Sequence[Resource]:
        return await discover(partial(self._transport.json, "GET", retries=3))

    async def get(self, resource: Resource, key: Key, subresource: str = "") -> Obj:
        return await self._transport.json("GET", _object_path(resource, key, subresource))

    async def list(
        self, resource: Resource, scope: Scope = EVERYTHING, transform: Transform | None = None
    ) -> Listing:
        async def fetch(query: _Query) -> tuple[Listing, str]:
            page = await self._transport.json("GET", _collection_path(resource, scope.namespace), query)
            items = page.get("items") or []
            for item in items:
                item["apiVersion"], item["kind"] = resource.api_version, resource.kind
            kept = [transform(item) for item in items] if transform else items
            return Listing(kept, resource_version_of(page)), dig(page, "metadata", "continue", default="")

        size = min(self._page_size, _TRANSFORMED_PAGE_SIZE) if transform else self._page_size
        query = [*_selector_query(scope), ("limit", str(size))]
        page, token = await fetch(query)
        items = page.items
        while token:
            try:
                page, token = await fetch([*query, ("continue", token)])
            except Expired:  # the continue token is too old, and a list without pages cannot expire
                if transform:
                    raise
                return (await fetch(_selector_query(scope)))[0]
            items += page.items
        return Listing(items, page.revision)

    async def watch(self, resource: Resource, scope: Scope, since: int, on_event: OnEvent) -> None:
        transport = self._transport
        query = _selector_query(scope) + _query(
            watch=True,
            allowWatchBookmarks=True,
            resourceVersion=since,
            timeoutSeconds=random.randint(300, 600),
        )
        path, partial_line = _collection_path(resource, scope.namespace), bytearray()
        with closing(await transport.stream(path, query, self._watch_idle_timeout)) as response:
            while True:
                with transport.translate_errors():
                    try:
                        chunk = await response.content.readany()
                    except TimeoutError:
                        return
                if not chunk:
                    return
                partial_line += chunk
                if b"\n" in chunk:
                    *lines, partial_line = partial_line.split(b"\n")
                    for line in filter(None, lines):
                        event = transport.decode(bytes(line))
                        if event["type"] == "ERROR":
                            raise ApiError.from_status(event["object"])
                        on_event(EventType(event["type"]), event["object"])

    async def create(self, resource: Resource, obj: Obj, options: WriteOptions = PLAIN_WRITE) -> Obj:
        path = _collection_path(resource, _key_of_body(resource, obj).namespace)
        return await self._transport.json("POST", path, _write_query(options), obj, warn=options.on_warning)

    async def update(
        self, resource: Resource, obj: Obj, subresource: str = "", options: WriteOptions = PLAIN_WRITE
    ) -> Obj:
        path = _object_path(resource, _key_of_body(resource, obj), subresource)
        return await self._transport.json("PUT", path, _write_query(options), obj, warn=options.on_warning)

    async def patch(
        self,
        resource: Resource,
        key: Key,
        patch: Any,
        kind: PatchType = PatchType.MERGE,
        subresource: str = "",
        options: WriteOptions = PLAIN_WRITE,
    ) -> Obj:
        path = _object_path(resource, key, subresource)
        query = _write_query(options) + _query(force=options.force)
        return await self._transport.json(
            "PATCH", path, query, patch, content_type=kind.value, warn=options.on_warning
        )

    async def delete(
        self,
        resource: Resource,
        key: Key,
        *,
        if_uid: str | None = None,
        if_resource_version: int | None = None,
        grace: int | None = None,
        propagation: Propagation | None = None,
    ) -> Obj | None:
        body: Obj = {"apiVersion": "v1", "kind": "DeleteOptions"}
        if preconditions := dict(_query(uid=if_uid, resourceVersion=if_resource_version)):
            body["preconditions"] = preconditions
        if grace is not None:
            body["gracePeriodSeconds"] = grace
        if propagation is not None:
            body["propagationPolicy"] = propagation.value
        result = await self._transport.json("DELETE", _object_path(resource, key), (), body)
        # A Status has no resourceVersion, and nor has an object that another deletion removed meanwhile.
        return result if "resourceVersion" in result.get("metadata", {}) else None

    async def post(self, resource: Resource, key: Key, subresource: str, body: Obj) -> Obj:
        path = _object_path(resource, key, subresource)
        if subresource == "eviction":  # a 429 here comes from a PodDisruptionBudget, so it is not retried
            return await self._transport.json("POST", path, (), body, retries=0)
        return await self._transport.json("POST", path, (), body)

    async def logs(self, pod: Key, container: str, options: LogOptions) -> AsyncGenerator[bytes, None]:
        query = _query(
            container=container,
            follow=options.follow,
            previous=options.previous,
            timestamps=options.timestamps,
            tailLines=options.tail_lines,
            sinceTime=None if options.since is None else format_time(options.since),
            limitBytes=options.limit_bytes,
        )
        response = await self._transport.stream(_object_path(PODS, pod, "log"), query)

        async def chunks() -> AsyncGenerator[bytes, None]:
            with closing(response), self._transport.translate_errors():
                async for chunk in response.content.iter_any():
                    yield chunk

        return chunks()

    async def exec(
        self, pod: Key, container: str, command: Sequence[str], *, stdin: bool = False, tty: bool = False
    ) -> ExecSession:
        from covey.client.websocket_streams import PROTOCOLS, WebSocketExecSession

        query = [("command", word) for word in command]
        query += _query(container=container, stdin=stdin, stdout=True, stderr=not tty, tty=tty)
        return WebSocketExecSession(
            await self._transport.websocket(_object_path(PODS, pod, "exec"), query, PROTOCOLS)
        )

    async def attach(
        self, pod: Key, container: str, *, stdin: bool = False, tty: bool = False
    ) -> ExecSession:
        from covey.client.websocket_streams import PROTOCOLS, WebSocketExecSession

        query = _query(container=container, stdin=stdin, stdout=True, stderr=not tty, tty=tty)
        return WebSocketExecSession(
            await self._transport.websocket(_object_path(PODS, pod, "attach"), query, PROTOCOLS)
        )

    async def connect(self, pod: Key, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        from covey.client.websocket_streams import PROTOCOLS, open_port_forward

        path = _object_path(PODS, pod, "portforward")
        return open_port_forward(await self._transport.websocket(path, _query(ports=port), PROTOCOLS))


def _query(**parameters: str | int | bool | None) -> _Query:
    """Query parameters, leaving out those that are None, False or empty."""
    return [
        (name, "true" if value is True else str(value))
        for name, value in parameters.items()
        if value is not None and value is not False and value != ""
    ]


def _selector_query(scope: Scope) -> _Query:
    return _query(labelSelector=str(scope.labels), fieldSelector=str(scope.fields))


def _write_query(options: WriteOptions) -> _Query:
    return _query(
        dryRun="All" if options.dry_run else None,
        fieldManager=options.field_manager,
        fieldValidation=options.validation.value,
    )


def _key_of_body(resource: Resource, obj: Obj) -> Key:
    namespace = dig(obj, "metadata", "namespace") or ("default" if resource.namespaced else "")
    return Key(str(namespace), str(dig(obj, "metadata", "name", default="")))


def _is_path_segment(text: str) -> bool:
    return text not in ("", ".", "..") and "/" not in text


def _collection_path(resource: Resource, namespace: str) -> str:
    if namespace and not _is_path_segment(namespace):
        raise BadRequest(f"{namespace!r} is not the name of a namespace")
    return resource.path(namespace)


def _object_path(resource: Resource, key: Key, subresource: str = "") -> str:
    # Such a name would address something else. A delete with an empty name deletes the collection.
    if not _is_path_segment(key.name) or (resource.namespaced and not _is_path_segment(key.namespace)):
        raise not_found(resource.id, key.name)
    return resource.path(key.namespace, key.name, subresource)
