"""Deletes objects whose owners are gone."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from covey.api.errors import NotFound
from covey.api.objects import Key, Obj, is_terminating, key_of, uid_of
from covey.api.resources import Resource
from covey.controllers.garbage_collector.planner import (
    FOREGROUND,
    Owner,
    collect,
    finalize,
    is_held_by,
    references_of,
    state_of,
)
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.dynamic_informers import DynamicInformers
from covey.reconcile.informers import Informer

_REMEMBERED_OWNERS = 4096


class _Place(NamedTuple):
    group: str
    kind: str
    key: Key


class GarbageCollector:
    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._controller: Controller[_Place] = Controller(context, "garbage-collector", self._plan, 64)
        self._catalog = DynamicInformers(context, self._on_change, self._on_new_kind)
        self._dependents: dict[str, dict[_Place, None]] = {}  # by the owner's UID
        self._gone: OrderedDict[tuple[str, str], None] = OrderedDict()  # (namespace, UID)
        self._of_unknown_kinds: set[_Place] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for part in (self._catalog, self._controller):
                group.create_task(part.run())

    def _on_change(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        before, after = references_of(old) if old else (), references_of(new) if new else ()
        if before != after and (obj := new or old):
            self._relink(_Place(resource.group, resource.kind, key_of(obj)), old, new)
        if new is None:
            if old is not None and uid_of(old) in self._dependents:
                self._remember_gone(key_of(old).namespace, uid_of(old))
                self._wake_dependents(old)
        elif is_terminating(new) and new["metadata"].get("finalizers"):
            self._controller.enqueue(_Place(resource.group, resource.kind, key_of(new)))
            if is_held_by(new, FOREGROUND) and not (old and is_held_by(old, FOREGROUND)):
                self._wake_dependents(new)

    def _relink(self, place: _Place, old: Obj | None, new: Obj | None) -> None:
        self._of_unknown_kinds.discard(place)
        for reference in references_of(old) if old else ():
            siblings = self._dependents.get(reference["uid"], {})
            siblings.pop(place, None)
            if not siblings:
                self._dependents.pop(reference["uid"], None)
            if (home := self._owner_place(reference, place)) and _is_leaving(self._find(home)):
                self._controller.enqueue(home)
        for reference in references_of(new) if new else ():
            self._dependents.setdefault(reference["uid"], {})[place] = None
            home = self._owner_place(reference, place)
            owner = self._find(home) if home else None
            if state_of(owner, reference["uid"]) is not Owner.PRESENT:
                self._controller.enqueue(place)
            if home and _is_leaving(owner):
                self._controller.enqueue(home)

    def _wake_dependents(self, owner: Obj) -> None:
        for place in self._dependents.get(uid_of(owner), ()):
            self._controller.enqueue(place)

    def _on_new_kind(self) -> None:
        for place in self._of_unknown_kinds:
            self._controller.enqueue(place)
        self._of_unknown_kinds.clear()

    async def _plan(self, place: _Place) -> Plan:
        await self._catalog.complete.wait()
        informer = self._informer(place)
        if informer is None or (obj := informer.get(place.key)) is None:
            return Plan()
        if is_terminating(obj):
            return Plan(finalize(informer.resource, obj, self._dependents_of(obj)))
        owners = {each["uid"]: await self._owner_state(each, place) for each in references_of(obj)}
        return Plan(collect(informer.resource, obj, owners, self._dependents_of(obj)))

    async def _owner_state(self, reference: Obj, dependent: _Place) -> Owner:
        """Only the server's word makes an owner gone: a cache may just be behind."""
        uid, home = reference["uid"], self._owner_place(reference, dependent)
        if home is None or (informer := self._informer(home)) is None:
            if (dependent.key.namespace, uid) in self._gone or ("", uid) in self._gone:
                return Owner.GONE
            self._of_unknown_kinds.add(dependent)
            return Owner.PRESENT
        state = state_of(informer.get(home.key), uid)
        if state is Owner.GONE and (home.key.namespace, uid) not in self._gone:
            try:
                state = state_of(await self._client.get(informer.resource, home.key), uid)
            except NotFound:
                state = Owner.GONE
            if state is Owner.GONE:
                self._remember_gone(home.key.namespace, uid)
        return state

    def _remember_gone(self, namespace: str, uid: str) -> None:
        self._gone[namespace, uid] = None
        if len(self._gone) > _REMEMBERED_OWNERS:
            self._gone.popitem(last=False)

    def _owner_place(self, reference: Obj, dependent: _Place) -> _Place | None:
        """None where it cannot be looked up: an unknown kind, or a namespaced owner of a global object."""
        group = reference["apiVersion"].rpartition("/")[0]
        informer = self._catalog.informer(group, reference["kind"])
        if informer is None or (informer.resource.namespaced and not dependent.key.namespace):
            return None
        namespace = dependent.key.namespace if informer.resource.namespaced else ""
        return _Place(group, reference["kind"], Key(namespace, reference["name"]))

    def _dependents_of(self, owner: Obj) -> Iterator[tuple[Resource, Obj]]:
        for place in self._dependents.get(uid_of(owner), ()):
            if (informer := self._informer(place)) and (obj := informer.get(place.key)):
                yield informer.resource, obj

    def _informer(self, place: _Place) -> Informer | None:
        return self._catalog.informer(place.group, place.kind)

    def _find(self, place: _Place) -> Obj | None:
        informer = self._informer(place)
        return informer.get(place.key) if informer else None


def _is_leaving(obj: Obj | None) -> bool:
    return obj is not None and is_terminating(obj)
