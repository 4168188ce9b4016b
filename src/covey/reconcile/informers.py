"""Informers, as in client-go: local, indexed copies of API objects, kept current by list and watch."""

import asyncio
import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import TypeVar, cast

from covey.api.errors import ApiError, Expired
from covey.api.objects import Key, Obj, key_of, labels_of, namespace_of, resource_version_of
from covey.api.resources import Resource
from covey.api.selectors import EVERYTHING, Op, Scope, Selector
from covey.api.verbs import EventType, Listing, Transform
from covey.client.interface import Client
from covey.reconcile.workqueue import backoff

log = logging.getLogger(__name__)

#: Called with (old, new). `old` is None for an added object, and `new` is None for a deleted one.
Handler = Callable[[Obj | None, Obj | None], None]
Indexer = Callable[[Obj], Iterable[Hashable]]
_Json = TypeVar("_Json")
#: The keys under each value. A lone key is in a tuple, which takes a fifth of a dict's memory.
_Index = dict[Hashable, tuple[Key] | dict[Key, None]]


def by_namespace(obj: Obj) -> Iterable[Hashable]:
    return (namespace_of(obj),)


def by_owner_uid(obj: Obj) -> Iterable[Hashable]:
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences") or ()]


def by_node(pod: Obj) -> Iterable[Hashable]:
    return (pod["spec"].get("nodeName", ""),)


def by_label(obj: Obj) -> Iterable[Hashable]:
    """Indexes an object under (namespace, key, value) for each of its labels."""
    namespace = namespace_of(obj)
    return [(namespace, key, value) for key, value in labels_of(obj).items()]


class Informer:
    """The cache of one resource and scope. It is client-go's Reflector, Indexer and Lister in one.

    With a `transform`, it caches what that keeps of each object."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        scope: Scope = EVERYTHING,
        transform: Transform | None = None,
    ) -> None:
        self.resource = resource
        self.scope = scope
        self.synced = asyncio.Event()
        self._client = client
        self._transform = transform
        self._objects: dict[Key, Obj] = {}
        self._indexes: dict[Indexer, _Index] = {}
        self._handlers: list[Handler] = []
        self._resource_version = 0

    def get(self, key: Key) -> Obj | None:
        return self._objects.get(key)

    def all(self) -> Collection[Obj]:
        """Every object. The result is a live view, so copy it before awaiting."""
        return self._objects.values()

    def find(self, indexer: Indexer, value: Hashable) -> list[Obj]:
        """The objects for which `indexer`, a module-level function, yields `value`, like `ByIndex`."""
        return [self._objects[key] for key in self._index(indexer).get(value, ())]

    def select(self, namespace: str, selector: Selector) -> list[Obj]:
        """The objects that match. Only those that meet the selector's rarest equality are tested."""
        equalities = [r for r in selector.requirements if r.op is Op.IN and len(r.values) == 1]
        if equalities:
            index = self._index(by_label)
            keys = min((index.get((namespace, r.key, r.values[0]), {}) for r in equalities), key=len)
        else:
            keys = self._index(by_namespace).get(namespace, {})
        return [obj for key in keys if selector.matches(labels_of(obj := self._objects[key]))]

    def on_change(self, handler: Handler) -> None:
        """Call `handler` for each existing object, then after each change, like `AddEventHandler`. It must be
        quick."""
        self._handlers.append(handler)
        for obj in list(self._objects.values()):
            handler(None, obj)

    def record_write(self, obj: Obj) -> None:
        """Cache a write's result before the watch reports it, so that a controller reads its own writes.
        client-go's `MutationCache` does the same."""
        if (
            self.synced.is_set()
            and resource_version_of(obj) > self._resource_version
            and self.scope.matches(obj)
        ):
            self._store_if_newer(obj, deleted=False)

    async def run(self) -> None:
        """List, then watch. List again whenever the resourceVersion has expired."""
        failures, must_list = 0, True
        while True:
            try:
                if must_list:
                    await self._list_and_replace()
                    must_list = False
                    self.synced.set()
                before = self._resource_version
                await self._client.watch(self.resource, self.scope, before, self._on_event)
                failures = 0 if self._resource_version > before else min(failures + 1, 6)
            except Expired:
                failures, must_list = failures + 1, True
            except ApiError as error:
                failures += 1
                log.warning("watching %s: %s", self.resource.id, error)
            await asyncio.sleep(backoff(failures, first=0.02, most=3))

    async def _list_and_replace(self) -> None:
        cached = dict(self._objects)
        if (transform := self._transform) is None:
            return self._replace(await self._client.list(self.resource, self.scope), cached)

        def keep(obj: Obj) -> Obj:  # without reuse, a relist would hold the cache twice
            return _reuse_unchanged(cached.get(key_of(obj)), transform(obj))

        return self._replace(await self._client.list(self.resource, self.scope, keep), cached)

    def _on_event(self, kind: EventType, obj: Obj) -> None:
        self._resource_version = resource_version_of(obj)
        if kind is not EventType.BOOKMARK:
            self._store_if_newer(obj, deleted=kind is EventType.DELETED)

    def _replace(self, listing: Listing, cached_before: dict[Key, Obj]) -> None:
        """Make the cache equal to a list, even an older one, as after etcd is restored from a backup. Only
        later writes that were recorded while the list was on its way are kept."""
        self._resource_version = listing.revision
        listed = {key_of(obj): obj for obj in listing.items}
        for key in list(self._objects):
            obj = self._objects[key]
            if obj is not cached_before.get(key) and resource_version_of(obj) > listing.revision:
                listed[key] = obj
            elif key not in listed:
                self._set_and_notify(key, obj, None)
        for key, obj in listed.items():
            if (old := self._objects.get(key)) is not obj and old != obj:
                self._store(key, old, obj)

    def _store_if_newer(self, obj: Obj, *, deleted: bool) -> None:
        """Apply a change, unless `record_write` has already cached a later version of the object."""
        key = key_of(obj)
        old = self._objects.get(key)
        if self._transform:
            obj = _reuse_unchanged(old, self._transform(obj))
        if old is None:
            if not deleted:
                self._set_and_notify(key, None, obj)
        elif deleted:
            if resource_version_of(old) <= resource_version_of(obj):
                self._set_and_notify(key, old, None)
        elif resource_version_of(old) < resource_version_of(obj):
            self._store(key, old, obj)

    def _store(self, key: Key, old: Obj | None, new: Obj) -> None:
        if old is not None and old["metadata"].get("uid") != new["metadata"].get("uid"):
            self._set_and_notify(key, old, None)  # handlers never see one object turn into another
            old = None
        self._set_and_notify(key, old, new)

    def _set_and_notify(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            del self._objects[key]
        else:
            self._objects[key] = new
        for indexer, index in self._indexes.items():
            _reindex(index, key, indexer(old) if old else (), indexer(new) if new else ())
        for handler in self._handlers:
            try:
                handler(old, new)
            except Exception:  # one faulty handler must not starve the others
                log.exception("handling %s %s", self.resource.id, key)

    def _index(self, indexer: Indexer) -> _Index:
        index = self._indexes.get(indexer)
        if index is None:
            index = self._indexes[indexer] = {}
            for key, obj in self._objects.items():
                _reindex(index, key, (), indexer(obj))
        return index


def _reuse_unchanged(old: _Json | None, new: _Json) -> _Json:
    """Returns a value equal to `new`, made of the parts of `old` that have not changed."""
    if old == new:
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        return cast(_Json, {name: _reuse_unchanged(old.get(name), value) for name, value in new.items()})
    return new


def _reindex(index: _Index, key: Key, before: Iterable[Hashable], after: Iterable[Hashable]) -> None:
    if before == after:
        return
    for value in set(before):
        keys = index[value]
        if isinstance(keys, dict) and len(keys) > 1:
            del keys[key]
        else:
            del index[value]
    for value in after:
        if isinstance(found := index.get(value), dict):
            found[key] = None
        else:
            index[value] = dict.fromkeys((*found, key)) if found else (key,)


class SharedInformerFactory:
    """Shares one informer for each resource and scope, like client-go's `SharedInformerFactory`."""

    def __init__(self, client: Client, transforms: Mapping[Resource, Transform] | None = None) -> None:
        self._client = client
        self.transforms = transforms or {}
        self._informers: dict[Resource, dict[Scope, Informer]] = {}
        self._group: asyncio.TaskGroup | None = None

    def of(self, resource: Resource, scope: Scope = EVERYTHING) -> Informer:
        scoped = self._informers.setdefault(resource, {})
        if scope not in scoped:
            scoped[scope] = Informer(self._client, resource, scope, self.transforms.get(resource))
            self._start(scoped[scope])
        return scoped[scope]

    def record_write(self, resource: Resource, obj: Obj) -> None:
        for informer in self._informers.get(resource, {}).values():
            informer.record_write(obj)

    def sizes(self) -> dict[Resource, int]:
        """The number of cached objects of each resource."""
        return {
            resource: sum(len(informer.all()) for informer in scoped.values())
            for resource, scoped in self._informers.items()
        }

    async def synced(self) -> None:
        """Wait until every informer has had its first list, like `WaitForCacheSync`."""
        for informer in self._all_informers():
            await informer.synced.wait()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._group:
                for informer in self._all_informers():
                    self._start(informer)
                await asyncio.Future()
        finally:
            self._group = None

    def _all_informers(self) -> list[Informer]:
        return [informer for scoped in self._informers.values() for informer in scoped.values()]

    def _start(self, informer: Informer) -> None:
        if self._group is not None:
            self._group.create_task(informer.run())
