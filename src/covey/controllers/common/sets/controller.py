"""The shell shared by the sets' controllers. It tracks changed members, so a pass reads only those."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from covey.api.objects import Key, Obj, annotations_of, key_of, uid_of
from covey.api.resources import PODS, Resource
from covey.controllers.common.sets.members import MemberIndex
from covey.controllers.common.sets.ordinals import ordinal_of, parent_name_of
from covey.controllers.common.sets.sync import Backlog, SetPlanner, SetView, Spec, pod_ordinals, sync_set
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.informers import Informer, by_owner_uid


def by_parent(obj: Obj) -> Iterable[Hashable]:
    return (parent_of(key_of(obj)),)


@dataclass(frozen=True, slots=True)
class InformerLister:
    """A `Lister` for one namespace, backed by informers."""

    namespace: str
    informers: Mapping[Resource, Informer]

    def get(self, resource: Resource, name: str) -> Obj | None:
        return self.informers[resource].get(Key(self.namespace if resource.namespaced else "", name))

    def list_by_parent(self, resource: Resource, parent: str) -> Sequence[Obj]:
        return self.informers[resource].find(by_parent, Key(self.namespace, parent))

    def list_by_owner(self, resource: Resource, owner: Obj) -> Sequence[Obj]:
        return self.informers[resource].find(by_owner_uid, uid_of(owner))


@dataclass(slots=True)
class _CachedSet(Generic[Spec]):
    """What one pass keeps for the next. All of it can be dropped and rebuilt from the informers."""

    spec: Spec
    members: MemberIndex
    backlog: Backlog


class SetController(Generic[Spec]):
    """Watches sets and runs their planner. Its user calls `watch` to map other changes to sets."""

    def __init__(
        self,
        context: Context,
        name: str,
        planner: SetPlanner[Spec],
        reads: Iterable[Resource],
        should_sync: Callable[[Key], bool] = lambda _: True,
    ) -> None:
        self._now = context.now
        self._planner = planner
        self._should_sync = should_sync
        self._informers = {resource: context.informers.of(resource) for resource in (PODS, *reads)}
        self._cached: dict[Key, _CachedSet[Spec]] = {}
        self._controller = Controller(context, name, self._plan)
        self.sets = context.informers.of(planner.resource)
        self.sets.on_change(self._on_set)
        self.run = self._controller.run

    def watch(self, resource: Resource, enqueue: Callable[[Key], None]) -> None:
        self._informers[resource].on_change(lambda old, new: enqueue(key_of(new or old or {})))

    def enqueue_set(self, key: Key) -> None:
        if key in self._cached or (self.sets.get(key) and self._should_sync(key)):
            self._controller.enqueue(key)

    def enqueue_member(self, member: Key) -> None:
        key = parent_of(member)
        if (cached := self._cached.get(key)) and (ordinal := ordinal_of(member.name)) is not None:
            cached.backlog.changed.add(ordinal)
        self.enqueue_set(key)

    def enqueue_all_members(self, key: Key) -> None:
        self._cached.pop(key, None)
        self.enqueue_set(key)

    def _on_set(self, old: Obj | None, new: Obj | None) -> None:
        if old and new and _same_spec(old, new):
            self.enqueue_set(key_of(new))
        else:
            self.enqueue_all_members(key_of(new or old or {}))

    def _plan(self, key: Key) -> Plan:
        if (obj := self.sets.get(key)) is None:
            return Plan()
        lister = InformerLister(key.namespace, self._informers)
        cached = self._cached.pop(key, None) or _CachedSet(  # dropped if the planner raises
            self._planner.read(obj), MemberIndex(), Backlog(pod_ordinals(obj, lister))
        )
        view = SetView(obj, cached.spec, cached.members, lister, self._now())
        plan = sync_set(self._planner, view, cached.backlog)
        self._cached[key] = cached
        return plan


def _same_spec(old: Obj, new: Obj) -> bool:
    return old.get("spec") == new.get("spec") and annotations_of(old) == annotations_of(new)


def pods_for_claim(claim: Key) -> Iterable[Key]:
    """Yields each pod that could own a claim named `<template>-<pod>`, where both may hold dashes."""
    name = claim.name
    while name := name.partition("-")[2]:
        yield Key(claim.namespace, name)


def parent_of(key: Key) -> Key:
    return Key(key.namespace, parent_name_of(key.name))
