"""Local, indexed copies of API objects, kept current by watches."""

import asyncio
import logging
from collections.abc import Callable, Collection, Hashable, Iterable

from covey.api.errors import ApiError, Expired
from covey.api.objects import Key, Obj, key_of, labels_of, namespace_of, resource_version_of
from covey.api.resources import Resource
from covey.api.selectors import EVERYTHING, Op, Scope, Selector
from covey.api.verbs import EventType, Listing
from covey.client.protocol import Client
from covey.reconcile.workqueue import backoff

log = logging.getLogger(__name__)

#: (old, new): no old for an object that appears, and no new for one that goes.
Handler = Callable[[Obj | None, Obj | None], None]
Indexer = Callable[[Obj], Iterable[Hashable]]


def by_namespace(obj: Obj) -> Iterable[Hashable]:
    return (namespace_of(obj),)


def by_owner_uid(obj: Obj) -> Iterable[Hashable]:
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences") or ()]


def by_node(pod: Obj) -> Iterable[Hashable]:
    return (pod["spec"].get("nodeName", ""),)


def by_label(obj: Obj) -> Iterable[Hashable]:
    """(namespace, key, value)"""
    namespace = namespace_of(obj)
    return [(namespace, key, value) for key, value in labels_of(obj).items()]


class Informer:
    def __init__(self, client: Client, resource: Resource, scope: Scope = EVERYTHING) -> None:
        self.resource = resource
        self.scope = scope
        self.synced = asyncio.Event()
        self._client = client
        self._objects: dict[Key, Obj] = {}
        self._indexes: dict[Indexer, dict[Hashable, dict[Key, None]]] = {}
        self._handlers: list[Handler] = []
        self._revision = 0

    def get(self, key: Key) -> Obj | None:
        return self._objects.get(key)

    def all(self) -> Collection[Obj]:
        """A live view: copy it before you await."""
        return self._objects.values()

    def find(self, indexer: Indexer, value: Hashable) -> list[Obj]:
        """The objects for which `indexer`, a module-level function, yields `value`."""
        return [self._objects[key] for key in self._index(indexer).get(value, ())]

    def select(self, namespace: str, selector: Selector) -> list[Obj]:
        """Costs what the selector's rarest equality matches."""
        equalities = [r for r in selector.requirements if r.op is Op.IN and len(r.values) == 1]
        if equalities:
            index = self._index(by_label)
            keys = min((index.get((namespace, r.key, r.values[0]), {}) for r in equalities), key=len)
        else:
            keys = self._index(by_namespace).get(namespace, {})
        return [obj for key in keys if selector.matches(labels_of(obj := self._objects[key]))]

    def on_change(self, handler: Handler) -> None:
        """Call `handler` for each object there is, then after each change. It must be quick."""
        self._handlers.append(handler)
        for obj in list(self._objects.values()):
            handler(None, obj)

    def absorb(self, obj: Obj) -> None:
        """Take in a write's result ahead of the watch, so that a controller reads its own writes."""
        if self.synced.is_set() and resource_version_of(obj) > self._revision and self.scope.matches(obj):
            self._offer(obj, gone=False)

    async def run(self) -> None:
        failures, must_list = 0, True
        while True:
            try:
                if must_list:
                    self._replace(await self._client.list(self.resource, self.scope))
                    must_list = False
                    self.synced.set()
                before = self._revision
                await self._client.watch(self.resource, self.scope, before, self._on_event)
                failures = 0 if self._revision > before else min(failures + 1, 6)
            except Expired:
                failures, must_list = failures + 1, True
            except ApiError as error:
                failures += 1
                log.warning("watching %s: %s", self.resource.id, error)
            await asyncio.sleep(backoff(failures, first=0.02, most=3))

    def _on_event(self, kind: EventType, obj: Obj) -> None:
        self._revision = resource_version_of(obj)
        if kind is not EventType.BOOKMARK:
            self._offer(obj, gone=kind is EventType.DELETED)

    def _replace(self, listing: Listing) -> None:
        self._revision = listing.revision
        listed = {key_of(obj) for obj in listing.items}
        for key, obj in list(self._objects.items()):
            if key not in listed and resource_version_of(obj) <= listing.revision:
                self._change(key, obj, None)
        for obj in listing.items:
            self._offer(obj, gone=False)

    def _offer(self, obj: Obj, *, gone: bool) -> None:
        key = key_of(obj)
        old = self._objects.get(key)
        if old is None:
            if not gone:
                self._change(key, None, obj)
        elif resource_version_of(old) < resource_version_of(obj) + gone:  # otherwise `absorb` was here first
            if not gone and old["metadata"].get("uid") != obj["metadata"].get("uid"):
                self._change(key, old, None)  # handlers never see one object turn into another
                old = None
            self._change(key, old, None if gone else obj)

    def _change(self, key: Key, old: Obj | None, new: Obj | None) -> None:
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

    def _index(self, indexer: Indexer) -> dict[Hashable, dict[Key, None]]:
        index = self._indexes.get(indexer)
        if index is None:
            index = self._indexes[indexer] = {}
            for key, obj in self._objects.items():
                _reindex(index, key, (), indexer(obj))
        return index


def _reindex(
    index: dict[Hashable, dict[Key, None]], key: Key, before: Iterable[Hashable], after: Iterable[Hashable]
) -> None:
    if before == after:
        return
    for value in set(before):
        del index[value][key]
        if not index[value]:
            del index[value]
    for value in after:
        index.setdefault(value, {})[key] = None


class Informers:
    """One informer for each resource and scope, shared by all who ask."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._informers: dict[Resource, dict[Scope, Informer]] = {}
        self._tasks: dict[Informer, asyncio.Task[None]] = {}
        self._group: asyncio.TaskGroup | None = None

    def of(self, resource: Resource, scope: Scope = EVERYTHING) -> Informer:
        scoped = self._informers.setdefault(resource, {})
        if scope not in scoped:
            scoped[scope] = Informer(self._client, resource, scope)
            self._start(scoped[scope])
        return scoped[scope]

    def drop(self, resource: Resource) -> None:
        """Stop following a resource that is no longer served."""
        for informer in self._informers.pop(resource, {}).values():
            informer.synced.set()
            if task := self._tasks.pop(informer, None):
                task.cancel()

    def absorb(self, resource: Resource, obj: Obj) -> None:
        for informer in self._informers.get(resource, {}).values():
            informer.absorb(obj)

    def sizes(self) -> dict[Resource, int]:
        return {
            resource: sum(len(informer.all()) for informer in scoped.values())
            for resource, scoped in self._informers.items()
        }

    async def synced(self) -> None:
        for informer in self._every():
            await informer.synced.wait()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._group:
                for informer in self._every():
                    self._start(informer)
                await asyncio.Future()
        finally:
            self._group = None

    def _every(self) -> list[Informer]:
        return [informer for scoped in self._informers.values() for informer in scoped.values()]

    def _start(self, informer: Informer) -> None:
        if self._group is not None:
            self._tasks[informer] = self._group.create_task(informer.run())
