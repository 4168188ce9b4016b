"""The in-process `Client`, like kube-apiserver's loopback client. The HTTP handlers call it too."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from covey.api.crds import conversion_webhook
from covey.api.errors import ApiError, BadRequest, Expired, MethodNotAllowed, not_found
from covey.api.objects import Key, Obj, dig, key_of, name_of
from covey.api.resources import CRDS, Resource
from covey.api.selectors import EVERYTHING, Scope
from covey.api.verbs import PLAIN_WRITE, EventType, Listing, PatchType, Propagation, Transform, WriteOptions
from covey.apiserver.admission.attributes import Attributes
from covey.apiserver.auth.credentials import Credentials
from covey.apiserver.auth.tokens import Tokens
from covey.apiserver.bootstrap import bootstrap
from covey.apiserver.registry import pod_subresources, scale
from covey.apiserver.registry.conversion import storage_id, stored_scope, to_served_version
from covey.apiserver.registry.deletion import DeleteOptions
from covey.apiserver.registry.registry import Registry
from covey.apiserver.registry.served_resources import method_not_allowed, unknown_resource
from covey.apiserver.registry.write_request import AnswerNeeded, WriteRequest
from covey.client.interface import OnEvent
from covey.store.changes import WatchEvent
from covey.store.store import Store
from covey.store.watch_cache import WatchCache

MAX_SELECTOR_TERMS = 100  # each is tested against every object and every event
DELETES_PER_COMMIT = 100  # other requests, DNS and probes run between commits

ADMISSION_SECONDS = 34  # kube-apiserver's limit on one write
_POSTED = {
    "binding": ("v1", "Binding"),
    "eviction": ("policy/v1", "Eviction"),
    "token": ("authentication.k8s.io/v1", "TokenRequest"),
}

_T = TypeVar("_T")
_UPDATABLE_SUBRESOURCES = ("", "status", "finalize", "resize", "ephemeralcontainers", "scale")


@asynccontextmanager
async def open_local_client(directory: Path) -> AsyncIterator["LocalClient"]:
    """Open or create the cluster's store and credentials in `directory`, and yield a client for them."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    store = Store(directory / "store.db")
    try:
        client = LocalClient(store, Credentials.load_or_create(directory))
        await client.commit(bootstrap, client.registry)
        with store.caches[CRDS.id].watching(EVERYTHING, _CrdDeletionWatcher(store)):
            async with aclosing(client.registry.cel):
                yield client
    finally:
        await store.close()


class _CrdDeletionWatcher:
    """Ends the watches on a custom resource once its CRD is deleted."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def deliver(self, event: WatchEvent) -> None:
        if event.kind is EventType.DELETED and (cache := self._store.caches.get(name_of(event.obj))):
            cache.end_watches()

    def end(self) -> None:
        pass


class _LocalWatcher:
    """Passes the watch cache's events to a callback."""

    def __init__(self, resource: Resource, on_event: OnEvent) -> None:
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._resource = resource
        self._on_event = on_event

    def deliver(self, event: WatchEvent) -> None:
        if not self.ended.done():
            try:
                self._on_event(event.kind, to_served_version(self._resource, event.obj))
            except Exception as error:  # raised by `watch`, and not by the write that caused the event
                self.ended.set_exception(error)

    def end(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)


class LocalClient:
    """Reads from the watch cache. A write is staged through the registry, and then waits for its commit."""

    def __init__(self, store: Store, credentials: Credentials) -> None:
        self.store = store
        self.credentials = credentials
        self.registry = Registry(store)
        self.served_resources = self.registry.served_resources
        self.tokens = Tokens(self.registry, credentials)

    async def resources(self) -> Sequence[Resource]:
        return self.served_resources.stored()

    async def get(self, resource: Resource, key: Key, subresource: str = "") -> Obj:
        target = self._resolve(resource, key, subresource)
        if subresource not in _UPDATABLE_SUBRESOURCES:
            raise MethodNotAllowed(f"{resource.id}/{subresource} cannot be read")
        (obj,) = await self.converted(target.resource, [self.get_stored(target.resource, target.key)])
        obj = to_served_version(target.resource, obj)
        return scale.scale_of(target.resource, obj) if subresource == "scale" else obj

    async def list(
        self, resource: Resource, scope: Scope = EVERYTHING, transform: Transform | None = None
    ) -> Listing:
        resource = self.served_resources.resolve(resource)
        cache, scope = self.watch_cache_for(resource, scope)
        items = [to_served_version(resource, obj) for obj in cache.select(scope)]
        return Listing([transform(obj) for obj in items] if transform else items, self.store.revision)

    async def watch(self, resource: Resource, scope: Scope, since: int, on_event: OnEvent) -> None:
        resource = self.served_resources.resolve(resource)
        cache, scope = self.watch_cache_for(resource, scope)
        watcher = _LocalWatcher(resource, on_event)
        for event in self.events_since(cache, scope, since):
            watcher.deliver(event)
        with cache.watching(scope, watcher):
            await watcher.ended

    async def create(self, resource: Resource, obj: Obj, options: WriteOptions = PLAIN_WRITE) -> Obj:
        write = self._resolve(resource, Key(dig(obj, "metadata", "namespace", default=""), ""), "", options)
        return await self.commit(self.registry.create, write, obj)

    async def update(
        self, resource: Resource, obj: Obj, subresource: str = "", options: WriteOptions = PLAIN_WRITE
    ) -> Obj:
        key = Key(dig(obj, "metadata", "namespace", default=""), dig(obj, "metadata", "name", default=""))
        return await self.commit(self.stage_update, self._resolve(resource, key, subresource, options), obj)

    async def patch(
        self,
        resource: Resource,
        key: Key,
        patch: Any,
        kind: PatchType = PatchType.MERGE,
        subresource: str = "",
        options: WriteOptions = PLAIN_WRITE,
    ) -> Obj:
        return await self.commit(
            self.stage_patch, self._resolve(resource, key, subresource, options), patch, kind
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
        target = self._resolve(resource, key)
        options = DeleteOptions(
            if_uid, None if if_resource_version is None else str(if_resource_version), grace, propagation
        )
        obj, gone = await self.delete_with_options(target, options)
        return None if gone else obj

    async def delete_with_options(self, write: WriteRequest, options: DeleteOptions) -> tuple[Obj, bool]:
        """Delete an object. Returns its last state, and whether it has been removed."""
        if write.resource is CRDS and not options.dry_run:  # must finish even if the client disconnects
            return await asyncio.shield(self._delete_crd(write, options))
        return await self.commit(self.registry.admit_and_delete, write, options)

    async def _delete_crd(self, write: WriteRequest, options: DeleteOptions) -> tuple[Obj, bool]:
        """Delete a CRD and then its custom objects, in batches."""
        key, result = write.key, await self.commit(self.registry.admit_and_delete, write, options)
        keys = [key_of(obj) for obj in self.store.latest_in(key.name, EVERYTHING)]
        for start in range(0, len(keys), DELETES_PER_COMMIT):
            await self.commit(
                self.registry.delete_custom_objects, key.name, keys[start : start + DELETES_PER_COMMIT]
            )
        return result

    async def post(self, resource: Resource, key: Key, subresource: str, body: Obj) -> Obj:
        return await self.commit(self.stage_post, self._resolve(resource, key, subresource), body)

    async def commit(self, verb: Callable[..., _T], *args: Any) -> _T:
        """Call `verb`, which stages a write, and wait for the commit. An error or a no-op waits too, because
        it may depend on another write that is not yet on disk."""
        deadline = None
        while True:
            try:
                result = verb(*args)
            except AnswerNeeded as needed:
                get_answer = needed.get_answer
            except ApiError:
                await self.store.committed()
                raise
            else:
                await self.store.committed()
                return result
            deadline = deadline or asyncio.get_running_loop().time() + ADMISSION_SECONDS
            try:
                async with asyncio.timeout_at(deadline):
                    await get_answer()
            except TimeoutError:
                message = "Timeout: request did not complete within requested timeout"
                raise ApiError.from_status({"code": 504, "reason": "Timeout", "message": message}) from None

    async def converted(self, resource: Resource, stored: Sequence[Obj]) -> Sequence[Obj]:
        """The objects, after their conversion webhook if they have one. `list` and `watch` leave that out,
        since covey's own controllers read only a custom object's metadata."""
        return stored if conversion_webhook(resource) is None else await self.registry.read(resource, stored)

    def stage_update(self, write: WriteRequest, body: Any) -> Obj:
        if write.subresource == "scale":
            return scale.update_scale(self.registry, write, body)
        return self.registry.update(_require_updatable(write), body)

    def stage_patch(self, write: WriteRequest, patch: Any, kind: PatchType) -> Obj:
        if write.subresource == "scale":
            return scale.patch_scale(self.registry, write, patch, kind)
        return self.registry.patch(_require_updatable(write), patch, kind)

    def stage_post(self, write: WriteRequest, body: Any) -> Obj:
        if self.registry.admission.has_hooks and write.subresource in _POSTED and isinstance(body, dict):
            body = {**body, **dict(zip(("apiVersion", "kind"), _POSTED[write.subresource], strict=True))}
            body = self.registry.admission.admit(Attributes(write, "CREATE", body, None))
        match write.subresource:
            case "binding":
                return pod_subresources.bind(self.registry, write, body)
            case "eviction":
                return pod_subresources.evict(self.registry, write, body)
            case "token":
                return self.tokens.issue(write.key, body)
        raise method_not_allowed()

    def get_stored(self, resource: Resource, key: Key) -> Obj:
        """The committed object, in the version that it is stored in."""
        if (obj := self.store.caches[storage_id(resource)].get(key)) is None:
            raise not_found(resource.id, key.name)
        return obj

    def watch_cache_for(self, resource: Resource, scope: Scope) -> tuple[WatchCache, Scope]:
        """Check the selectors, and return the resource's watch cache with `scope` converted to the storage
        version."""
        if len(scope.labels.requirements) + len(scope.fields.terms) > MAX_SELECTOR_TERMS:
            raise BadRequest(f"labelSelector and fieldSelector may have {MAX_SELECTOR_TERMS} terms in all")
        for term in scope.fields.terms:
            if term.field not in ("metadata.name", "metadata.namespace", *resource.selectable):
                raise BadRequest(f"field label not supported: {term.field}")
        return self.store.caches[storage_id(resource)], stored_scope(resource, scope)

    def events_since(self, cache: WatchCache, scope: Scope, since: int) -> Sequence[WatchEvent]:
        """The events that a watch from resourceVersion `since` starts with."""
        if since > self.store.revision:
            raise Expired(f"resource version {since} is newer than the store's ({self.store.revision})")
        return cache.replay(scope, since)

    def _resolve(
        self, address: Resource, key: Key, subresource: str = "", options: WriteOptions = PLAIN_WRITE
    ) -> WriteRequest:
        """Look up the served resource and check the subresource."""
        resource = self.served_resources.resolve(address)
        if subresource and subresource not in resource.subresources:
            raise unknown_resource()
        return WriteRequest(resource, key if resource.namespaced else Key("", key.name), subresource, options)


def _require_updatable(write: WriteRequest) -> WriteRequest:
    if write.subresource not in _UPDATABLE_SUBRESOURCES:
        raise method_not_allowed()
    return write
