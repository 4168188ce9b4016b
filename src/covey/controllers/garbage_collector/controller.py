"""Deletes objects whose owners are gone."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from covey.api.errors import NotFound
from covey.api.objects import Key, Obj, is_terminating, key_of, uid_of
from covey.api.resources import PODS, Resource
from covey.controllers.garbage_collector.planner import (
    FOREGROUND,
    OwnerState,
    is_finalizing,
    plan_dependent,
    plan_terminating_owner,
    references_of,
    state_of,
)
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.dynamic_informers import DynamicInformers
from covey.reconcile.informers import Informer

_ABSENT_OWNER_CACHE_SIZE = 4096


class _ObjectRef(NamedTuple):
    group: str
    kind: str
    key: Key


class GarbageCollector:
    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._controller: Controller[_ObjectRef] = Controller(context, "garbage-collector", self._plan, 64)
        self._informers = DynamicInformers(context, self._on_change, self._on_new_kind)
        self._dependents: dict[str, dict[_ObjectRef, None]] = {}  # by the owner's UID
        self._absent_owners: OrderedDict[tuple[str, str], None] = OrderedDict()  # (namespace, UID)
        self._of_unknown_kinds: set[_ObjectRef] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for part in (self._informers, self._controller):
                group.create_task(part.run())

    def _on_change(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        before, after = references_of(old) if old else (), references_of(new) if new else ()
        if before != after and (obj := new or old):
            self._update_graph(_ObjectRef(resource.group, resource.kind, key_of(obj)), old, new)
        if new is None:
            if old is not None and uid_of(old) in self._dependents:
                self._remember_absent(key_of(old).namespace, uid_of(old))
                self._enqueue_dependents(old)
        elif is_terminating(new) and new["metadata"].get("finalizers"):
            self._controller.enqueue(_ObjectRef(resource.group, resource.kind, key_of(new)))
            if is_finalizing(new, FOREGROUND) and not (old and is_finalizing(old, FOREGROUND)):
                self._enqueue_dependents(new)

    def _update_graph(self, ref: _ObjectRef, old: Obj | None, new: Obj | None) -> None:
        self._of_unknown_kinds.discard(ref)
        for reference in references_of(old) if old else ():
            siblings = self._dependents.get(reference["uid"], {})
            siblings.pop(ref, None)
            if not siblings:
                self._dependents.pop(reference["uid"], None)
            if (owner_ref := self._owner_ref(reference, ref)) and _exists_and_is_terminating(
                self._find(owner_ref)
            ):
                self._controller.enqueue(owner_ref)
        for reference in references_of(new) if new else ():
            self._dependents.setdefault(reference["uid"], {})[ref] = None
            owner_ref = self._owner_ref(reference, ref)
            owner = self._find(owner_ref) if owner_ref else None
            if state_of(owner, reference["uid"]) is not OwnerState.PRESENT:
                self._controller.enqueue(ref)
            if owner_ref and _exists_and_is_terminating(owner):
                self._controller.enqueue(owner_ref)

    def _enqueue_dependents(self, owner: Obj) -> None:
        """Pods go first, so that they are stopping by the time that their Service goes."""
        for ref in sorted(self._dependents.get(uid_of(owner), ()), key=lambda ref: ref.kind != PODS.kind):
            self._controller.enqueue(ref)

    def _on_new_kind(self) -> None:
        for ref in self._of_unknown_kinds:
            self._controller.enqueue(ref)
        self._of_unknown_kinds.clear()

    async def _plan(self, ref: _ObjectRef) -> Plan:
        await self._informers.complete.wait()
        informer = self._informer(ref)
        if informer is None or (obj := informer.get(ref.key)) is None:
            return Plan()
        if is_terminating(obj):
            return Plan(plan_terminating_owner(informer.resource, obj, self._dependents_of(obj)))
        owners = {each["uid"]: await self._owner_state(each, ref) for each in references_of(obj)}
        return Plan(plan_dependent(informer.resource, obj, owners, self._dependents_of(obj)))

    async def _owner_state(self, reference: Obj, dependent: _ObjectRef) -> OwnerState:
        """Looks the owner up, and confirms its absence with the server, since a cache may be behind."""
        uid, owner_ref = reference["uid"], self._owner_ref(reference, dependent)
        if owner_ref is None or (informer := self._informer(owner_ref)) is None:
            if (dependent.key.namespace, uid) in self._absent_owners or ("", uid) in self._absent_owners:
                return OwnerState.GONE
            self._of_unknown_kinds.add(dependent)
            return OwnerState.PRESENT
        state = state_of(informer.get(owner_ref.key), uid)
        if state is OwnerState.GONE and (owner_ref.key.namespace, uid) not in self._absent_owners:
            try:
                state = state_of(await self._client.get(informer.resource, owner_ref.key), uid)
            except NotFound:
                state = OwnerState.GONE
            if state is OwnerState.GONE:
                self._remember_absent(owner_ref.key.namespace, uid)
        return state

    def _remember_absent(self, namespace: str, uid: str) -> None:
        self._absent_owners[namespace, uid] = None
        if len(self._absent_owners) > _ABSENT_OWNER_CACHE_SIZE:
            self._absent_owners.popitem(last=False)

    def _owner_ref(self, reference: Obj, dependent: _ObjectRef) -> _ObjectRef | None:
        """Locates the owner. Returns None for an unknown kind, or a namespaced owner of a cluster object."""
        group = reference["apiVersion"].rpartition("/")[0]
        informer = self._informers.informer(group, reference["kind"])
        if informer is None or (informer.resource.namespaced and not dependent.key.namespace):
            return None
        namespace = dependent.key.namespace if informer.resource.namespaced else ""
        return _ObjectRef(group, reference["kind"], Key(namespace, reference["name"]))

    def _dependents_of(self, owner: Obj) -> Iterator[tuple[Resource, Obj]]:
        for ref in self._dependents.get(uid_of(owner), ()):
            if (informer := self._informer(ref)) and (obj := informer.get(ref.key)):
                yield informer.resource, obj

    def _informer(self, ref: _ObjectRef) -> Informer | None:
        return self._informers.informer(ref.group, ref.kind)

    def _find(self, ref: _ObjectRef) -> Obj | None:
        informer = self._informer(ref)
        return informer.get(ref.key) if informer else None


def _exists_and_is_terminating(obj: Obj | None) -> bool:
    return obj is not None and is_terminating(obj)
