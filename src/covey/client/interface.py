"""The interface through which components use the API. `LocalClient` and `HttpClient` implement it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from covey.api.objects import Key, Obj
from covey.api.resources import Resource
from covey.api.selectors import EVERYTHING, Scope
from covey.api.verbs import PLAIN_WRITE, EventType, Listing, PatchType, Propagation, Transform, WriteOptions

OnEvent = Callable[[EventType, Obj], None]


class Client(Protocol):
    """Failures are `ApiError`s. Results carry `apiVersion` and `kind`, and are shared: never mutate
    them, nor an object once it is handed to a write."""

    async def resources(self) -> Sequence[Resource]:
        """What the server stores now, custom resources included, each in its preferred version."""

    async def get(self, resource: Resource, key: Key, subresource: str = "") -> Obj: ...

    async def list(
        self, resource: Resource, scope: Scope = EVERYTHING, transform: Transform | None = None
    ) -> Listing:
        """With a `transform`, only one page of whole objects is held at a time. Such a list raises `Expired`
        if its continue token expires."""

    async def watch(self, resource: Resource, scope: Scope, since: int, on_event: OnEvent) -> None:
        """Report each change after revision `since`, in order. Returns when the server ends the watch,
        and raises `Expired` when `since` is too old. In-process, a change is reported once it is
        committed and before its write returns."""

    async def create(self, resource: Resource, obj: Obj, options: WriteOptions = PLAIN_WRITE) -> Obj: ...

    async def update(
        self, resource: Resource, obj: Obj, subresource: str = "", options: WriteOptions = PLAIN_WRITE
    ) -> Obj:
        """The object's `resourceVersion` and `uid`, where present, are preconditions."""

    async def patch(
        self,
        resource: Resource,
        key: Key,
        patch: Any,
        kind: PatchType = PatchType.MERGE,
        subresource: str = "",
        options: WriteOptions = PLAIN_WRITE,
    ) -> Obj: ...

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
        """Returns the object if a grace period or a finalizer keeps it. Otherwise returns None or its last
        state."""

    async def post(self, resource: Resource, key: Key, subresource: str, body: Obj) -> Obj:
        """Create a `binding`, an `eviction` or a `token`."""
