"""The shell shared by the ReplicaSet, Deployment, DaemonSet, Job and CronJob controllers."""

from collections.abc import Callable, Sequence

from covey.api.objects import (
    Key,
    Obj,
    controller_of,
    is_controlled_by,
    is_terminating,
    key_of,
    labels_of,
    namespace_of,
    uid_of,
)
from covey.api.resources import Resource
from covey.controllers.common.controller_ref import adopt_and_release, selector_of
from covey.reconcile.actions import Plan, Update
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.informers import by_namespace, by_owner_uid


def _orphans_by_namespace(obj: Obj) -> tuple[str, ...]:
    return () if controller_of(obj) else (namespace_of(obj),)


class OwnerController:
    """Watches owners and their children, and adopts and releases children by selector.

    Once there is nothing left to adopt or release, it calls `plan(owner, children, now)`.
    """

    def __init__(
        self,
        context: Context,
        name: str,
        owner: Resource,
        child: Resource,
        plan: Callable[[Obj, list[Obj], float], Plan],
        adopted_finalizers: Sequence[str] = (),
    ) -> None:
        self._context = context
        self._plan_owner = plan
        self._adopted_finalizers = adopted_finalizers
        self._controller: Controller[Key] = Controller(context, name, self._plan)
        self.run = self._controller.run
        self.enqueue = self._controller.enqueue
        self.owners = context.informers.of(owner)
        self.children = context.informers.of(child)
        self.owners.on_change(self._on_owner)
        self.children.on_change(self._on_child)

    def _on_owner(self, _old: Obj | None, new: Obj | None) -> None:
        if new is not None:
            self.enqueue(key_of(new))

    def _on_child(self, old: Obj | None, new: Obj | None) -> None:
        for child in (old, new):
            if (
                child
                and (reference := controller_of(child))
                and reference["kind"] == self.owners.resource.kind
            ):
                self.enqueue(Key(namespace_of(child), reference["name"]))
        if new is None or controller_of(new):
            return
        if old is None or controller_of(old) or labels_of(old) != labels_of(new):
            for owner in self.owners.find(by_namespace, namespace_of(new)):
                if selector_of(owner).matches(labels_of(new)):
                    self.enqueue(key_of(owner))

    async def _plan(self, key: Key) -> Plan:
        owner = self.owners.get(key)
        if owner is None:
            return Plan()
        children = [
            child
            for child in self.children.find(by_owner_uid, uid_of(owner))
            if is_controlled_by(child, owner) and namespace_of(child) == key.namespace
        ]
        orphans = self.children.find(_orphans_by_namespace, key.namespace)
        changes = adopt_and_release(owner, children, orphans, self._adopted_finalizers)
        if not changes:
            return self._plan_owner(owner, children, self._context.now())
        # Reread the owner, since a terminating one must not adopt the objects that its deletion orphaned.
        live = await self._context.client.get(self.owners.resource, key)
        if uid_of(live) != uid_of(owner) or is_terminating(live):
            return Plan()
        return Plan([Update(self.children.resource, child) for child in changes])
