"""The shell around a set's planner. It notes which members changed, so that a pass reads only those."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from covey.api.objects import Key, Obj, annotations_of, key_of
from covey.api.resources import PODS, Resource
from covey.controllers.common.sets.members import Roster
from covey.controllers.common.sets.ordinals import ordinal_of, stem_of
from covey.controllers.common.sets.steps import plan_of
from covey.controllers.common.sets.sync import Rules, Scene, Spec, candidates, review
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.informers import Informer


def by_stem(obj: Obj) -> Iterable[Hashable]:
    return (parent_of(key_of(obj)),)


@dataclass(frozen=True, slots=True)
class _Namespace:
    """`Surroundings`, read from informers."""

    name: str
    informers: Mapping[Resource, Informer]

    def get(self, resource: Resource, name: str) -> Obj | None:
        return self.informers[resource].get(Key(self.name if resource.namespaced else "", name))

    def named_after(self, resource: Resource, stem: str) -> Sequence[Obj]:
        return self.informers[resource].find(by_stem, Key(self.name, stem))


@dataclass(slots=True)
class _Notes(Generic[Spec]):
    """What a pass leaves for the next. All of it can be dropped and read again."""

    spec: Spec
    roster: Roster
    changed: set[int]


class SetController(Generic[Spec]):
    """Follows sets. Its owner follows the rest, and says what each change touches."""

    def __init__(
        self,
        context: Context,
        name: str,
        rules: Rules[Spec],
        reads: Iterable[Resource],
        follows: Callable[[Key], bool] = lambda _: True,
    ) -> None:
        self._now = context.now
        self._rules = rules
        self._follows = follows
        self._informers = {resource: context.informers.of(resource) for resource in (PODS, *reads)}
        self._notes: dict[Key, _Notes[Spec]] = {}
        self._controller = Controller(context, name, self._plan)
        self.sets = context.informers.of(rules.resource)
        self.sets.on_change(self._on_set)
        self.run = self._controller.run

    def watch(self, resource: Resource, touch: Callable[[Key], None]) -> None:
        self._informers[resource].on_change(lambda old, new: touch(key_of(new or old or {})))

    def touch_set(self, key: Key) -> None:
        if key in self._notes or (self.sets.get(key) and self._follows(key)):
            self._controller.enqueue(key)

    def touch_member(self, member: Key) -> None:
        key = parent_of(member)
        if (notes := self._notes.get(key)) and (ordinal := ordinal_of(member.name)) is not None:
            notes.changed.add(ordinal)
        self.touch_set(key)

    def touch_all_members(self, key: Key) -> None:
        self._notes.pop(key, None)
        self.touch_set(key)

    def _on_set(self, old: Obj | None, new: Obj | None) -> None:
        if old and new and _asks_the_same(old, new):
            self.touch_set(key_of(new))
        else:
            self.touch_all_members(key_of(new or old or {}))

    def _plan(self, key: Key) -> Plan:
        if (obj := self.sets.get(key)) is None:
            return Plan()
        around = _Namespace(key.namespace, self._informers)
        notes = self._notes.get(key) or _Notes(self._rules.read(obj), Roster(), candidates(obj, around))
        outcome = review(
            self._rules, Scene(obj, notes.spec, notes.roster, around, self._now()), notes.changed
        )
        self._notes[key] = _Notes(notes.spec, notes.roster, outcome.unsettled)
        return plan_of(obj, outcome.steps)


def _asks_the_same(old: Obj, new: Obj) -> bool:
    return old.get("spec") == new.get("spec") and annotations_of(old) == annotations_of(new)


def claimants(claim: Key) -> Iterable[Key]:
    """The pods whose claim this could be: it is named `<template>-<pod>`, and both may hold dashes."""
    name = claim.name
    while name := name.partition("-")[2]:
        yield Key(claim.namespace, name)


def parent_of(key: Key) -> Key:
    return Key(key.namespace, stem_of(key.name))
