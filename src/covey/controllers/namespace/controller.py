"""Lists the contents of each terminating namespace, and runs the planner."""

import asyncio
from contextlib import suppress

from covey.api.errors import MethodNotAllowed, NotFound
from covey.api.objects import Key, Obj, name_of, namespace_of
from covey.api.resources import NAMESPACES, PODS, Resource
from covey.api.selectors import Scope
from covey.controllers.namespace.planner import needs_finalizing, next_to_delete, plan_deletion
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.dynamic_informers import DynamicInformers

# Events are not watched, so the deletion of one that has a finalizer would otherwise go unnoticed.
_RESYNC_SECONDS = 30


class NamespaceController:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._controller: Controller[str] = Controller(context, "namespace-controller", self._plan)
        self._informers = DynamicInformers(context, self._on_change)
        self._namespaces = context.informers.of(NAMESPACES)
        # A pass lists the whole namespace, so the next waits until half of the remaining objects are gone.
        self._deletions_awaited: dict[str, int] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._informers.run())
            group.create_task(self._controller.run())

    def _on_change(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        if resource is NAMESPACES:
            if (obj := new or old) and needs_finalizing(obj):
                self._controller.enqueue(name_of(obj))
        elif new is None and old and (name := namespace_of(old)) in self._deletions_awaited:
            self._expect(name, -1)

    def _expect(self, name: str, more: int) -> None:
        self._deletions_awaited[name] += more
        if self._deletions_awaited[name] <= 0:
            self._controller.enqueue(name)

    async def _plan(self, name: str) -> Plan:
        self._deletions_awaited[name] = 0
        namespace = self._namespaces.get(Key("", name))
        # A stale copy must never empty a new namespace of the same name.
        if namespace is not None and needs_finalizing(namespace):
            namespace = await self._context.client.get(NAMESPACES, Key("", name))
        if namespace is None or not needs_finalizing(namespace):
            del self._deletions_awaited[name]
            return Plan()
        contents, now = await self._contents(name), self._context.now()
        if remaining := len(next_to_delete(contents)):
            self._expect(name, (remaining + 1) // 2)
        plan = plan_deletion(namespace, contents, now)
        return Plan(plan.actions, plan.wake_at or now + _RESYNC_SECONDS)

    async def _contents(self, name: str) -> dict[Resource, list[Obj]]:
        client, scope = self._context.client, Scope(name)
        contents = {PODS: (await client.list(PODS, scope)).items}
        if not contents[PODS]:
            for resource in await client.resources():
                if resource.namespaced:
                    with suppress(NotFound, MethodNotAllowed):
                        contents[resource] = (await client.list(resource, scope)).items
        return contents
