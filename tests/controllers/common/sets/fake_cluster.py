"""A fake cluster in which the test drives the clock, the watches, the kubelet and garbage collection.

The real controllers run against it, on an event loop that reads its clock.
"""

import asyncio
import itertools
import logging

from covey.api.errors import already_exists, conflict, not_found
from covey.api.objects import format_time, is_terminating, name_of, resource_version_of, uid_of, with_metadata
from covey.api.verbs import EventType, Listing
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.operator.cached_fields import TRANSFORMS
from covey.reconcile.context import Context


def merged(value, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        result[key] = merged(result.get(key), change)
    return {key: item for key, item in result.items() if item is not None}


class FakeCluster:
    def __init__(self):
        self.now = 1_000_000.0
        self.objects = {}  # by (kind, name)
        self.log = []
        self._uids = itertools.count()

    def all(self, kind):
        return [obj for (its_kind, _), obj in sorted(self.objects.items()) if its_kind == kind]

    def create(self, obj):
        if (obj["kind"], name_of(obj)) in self.objects:
            raise already_exists(obj["kind"], name_of(obj))
        born = {"uid": f"u{next(self._uids)}", "generation": 1, "creationTimestamp": format_time(self.now)}
        return self._write(EventType.ADDED, with_metadata(obj, **born))

    def replace(self, obj):
        old = self.objects[obj["kind"], name_of(obj)]
        generation = old["metadata"]["generation"] + (old.get("spec") != obj.get("spec"))
        return (
            old if obj == old else self._write(EventType.MODIFIED, with_metadata(obj, generation=generation))
        )

    def patch(self, obj, patch):
        return self.replace(merged(self.objects[obj["kind"], name_of(obj)], patch))

    def delete(self, obj):
        """A pod that runs lingers until it is removed."""
        if obj["kind"] != "Pod" or obj.get("status", {}).get("phase") != "Running":
            return self.remove(obj)
        if is_terminating(obj):
            return obj
        return self.patch(obj, {"metadata": {"deletionTimestamp": format_time(self.now)}})

    def remove(self, obj):
        self._write(EventType.DELETED, obj)

    def collect_garbage(self):
        uids = {uid_of(obj) for obj in self.objects.values()}
        for obj in list(self.objects.values()):
            owners = obj["metadata"].get("ownerReferences")
            if owners and not any(owner["uid"] in uids for owner in owners):
                self.delete(obj)

    def _write(self, event, obj):
        obj = with_metadata(obj, resourceVersion=str(len(self.log) + 1))
        self.log.append((event, obj))
        self.objects[obj["kind"], name_of(obj)] = obj
        if event is EventType.DELETED:
            del self.objects[obj["kind"], name_of(obj)]
        return obj


class FakeClient:
    """One controller process's `Client`. Its watches lag, and it dies, when the test says so."""

    def __init__(self, cluster, check_write):
        self.cluster = cluster
        self.observed = {}  # what the controllers have been told, by (kind, name)
        self.events = []
        self.writes_left = float("inf")
        self._check_write = check_write
        self._watches = {}

    def deliver(self, lagging):
        """Whether there was any news."""
        delivered = False
        for kind, (position, on_event) in self._watches.items():
            if kind not in lagging:
                self._watches[kind] = (len(self.cluster.log), on_event)
                for event, obj in self.cluster.log[position:]:
                    if obj["kind"] == kind:
                        delivered = True
                        on_event(event, self._observe(obj, gone=event is EventType.DELETED))
        return delivered

    async def list(self, resource, scope, transform=lambda obj: obj):
        items = [transform(self._observe(obj)) for obj in self.cluster.all(resource.kind)]
        return Listing(items, len(self.cluster.log))

    async def watch(self, resource, scope, since, on_event):
        self._watches[resource.kind] = (since, on_event)
        await asyncio.Future()

    async def create(self, resource, obj):
        if resource.kind == "Event":
            self.events.append(obj)
            return obj
        await self._count_write()
        if (resource.kind, name_of(obj)) not in self.cluster.objects:
            self._check_write("create", obj)
        return self._observe(self.cluster.create(obj))

    async def update(self, resource, obj, subresource=""):
        live = await self._get_for_write(resource, name_of(obj), obj["metadata"])
        return self._observe(self.cluster.replace({**live, "status": obj["status"]} if subresource else obj))

    async def patch(self, resource, key, patch, *_):
        if resource.kind == "Event":
            return patch
        live = await self._get_for_write(resource, key.name, patch["metadata"])
        if "spec" in patch:
            self._check_write("lift", live)
        return self._observe(self.cluster.patch(live, patch))

    async def delete(self, resource, key, *, if_uid, grace, **_):
        live = await self._get_for_write(resource, key.name, {"uid": if_uid})
        self._check_write("delete" if grace is None else "force", live)
        lingering = self.cluster.delete(live)
        return lingering and self._observe(lingering)

    async def _count_write(self):
        self.writes_left -= 1
        await (asyncio.sleep(0) if self.writes_left >= 0 else asyncio.Future())

    async def _get_for_write(self, resource, name, preconditions):
        await self._count_write()
        live = self.cluster.objects.get((resource.kind, name))
        if live is None:
            raise not_found(resource.id, name)
        for field in ("uid", "resourceVersion"):
            if preconditions.get(field, live["metadata"][field]) != live["metadata"][field]:
                raise conflict(resource.id, name, f"its {field} has changed")
        return live

    def _observe(self, obj, gone=False):
        key = (obj["kind"], name_of(obj))
        if key not in self.observed or resource_version_of(self.observed[key]) <= resource_version_of(obj):
            self.observed[key] = obj
            if gone:
                del self.observed[key]
        return obj


class ControllerProcess(logging.Handler):
    """Controllers, run until they have nothing left to do. An error that they log is a failure."""

    def __init__(self, cluster, controllers, check_write):
        super().__init__(logging.WARNING)
        self.client = FakeClient(cluster, self._record_failures)
        self._check_write = check_write
        self._errors = []
        self._loop = asyncio.SelectorEventLoop()
        self._loop.time = lambda: cluster.now
        # On its own, it must manage with the fields that the operator caches.
        transforms = TRANSFORMS if set(controllers) == {LeaderWorkerSetController} else None
        context = Context(self.client, lambda: cluster.now, transforms)
        self._task = self._loop.create_task(context.run([make(context) for make in controllers]))
        logging.getLogger("covey").addHandler(self)

    def _record_failures(self, verb, obj):
        try:
            self._check_write(verb, obj)
        except Exception as error:  # raised into a controller, it would only earn a retry
            self._errors.append(error)

    def emit(self, record):
        self._errors.append(record.exc_info[1] if record.exc_info else AssertionError(record.getMessage()))

    def run(self, lagging=()):
        for _ in range(100):
            self._drain()
            if self._errors:
                raise self._errors[0]
            if not self.client.deliver(lagging):
                return
        raise AssertionError("the controllers never rest")

    def kill(self):
        logging.getLogger("covey").removeHandler(self)
        self._task.cancel()
        self._drain()
        self._loop.close()

    def _drain(self):
        for _ in range(10_000):
            self._loop.stop()
            self._loop.run_forever()
            if not self._loop._ready:
                return
        raise AssertionError("the controllers spin")
