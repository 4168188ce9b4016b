"""Empties a deleted namespace, then lets it go."""

import asyncio
from contextlib import suppress

from covey.api.errors import MethodNotAllowed, NotFound
from covey.api.objects import Key, Obj, name_of, namespace_of
from covey.api.resources import NAMESPACES, PODS, Resource
from covey.api.selectors import Scope
from covey.controllers.namespace.planner import empty, needs_emptying, next_to_go
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.dynamic_informers import DynamicInformers

# Events are not followed, so one that a finalizer holds would otherwise leave unnoticed.
_LOOK_AGAIN_SECONDS = 30


class NamespaceController:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._controller: Controller[str] = Controller(context, "namespace-controller", self._plan)
        self._catalog = DynamicInformers(context, self._on_change)
        self._namespaces = context.informers.of(NAMESPACES)
        # A pass lists the whole namespace, so the next waits until half of what lingered has gone.
        self._departures_due: dict[str, int] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._catalog.run())
            group.create_task(self._controller.run())

    def _on_change(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        if resource is NAMESPACES:
            if (obj := new or old) and needs_emptying(obj):
                self._controller.enqueue(name_of(obj))
        elif new is None and old and (name := namespace_of(old)) in self._departures_due:
            self._expect(name, -1)

    def _expect(self, name: str, more: int) -> None:
        self._departures_due[name] += more
        if self._departures_due[name] <= 0:
            self._controller.enqueue(name)

    async def _plan(self, name: str) -> Plan:
        self._departures_due[name] = 0
        namespace = self._namespaces.get(Key("", name))
        # A stale copy must never empty a new namespace of the same name.
        if namespace is not None and needs_emptying(namespace):
            namespace = await self._context.client.get(NAMESPACES, Key("", name))
        if namespace is None or not needs_emptying(namespace):
            del self._departures_due[name]
            return Plan()
        contents, now = await self._contents(name), self._context.now()
        if lingering := len(next_to_go(contents)):
            self._expect(name, (lingering + 1) // 2)
        plan = empty(namespace, contents, now)
        return Plan(plan.actions, plan.wake_at or now + _LOOK_AGAIN_SECONDS)

    async def _contents(self, name: str) -> dict[Resource, list[Obj]]:
        client, scope = self._context.client, Scope(name)
        contents = {PODS: (await client.list(PODS, scope)).items}
        if not contents[PODS]:
            for resource in await client.resources():
                if resource.namespaced:
                    with suppress(NotFound, MethodNotAllowed):
                        contents[resource] = (await client.list(resource, scope)).items
        return contents
