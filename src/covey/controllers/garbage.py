"""Deletes objects whose owners are gone, and pods that have lost their node."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from covey.api.errors import NotFound
from covey.api.objects import Key, Obj, is_terminating, key_of, name_of, parse_time, uid_of
from covey.api.pods import node_of
from covey.api.resources import NODES, PODS, Resource
from covey.plan.actions import Plan
from covey.plan.garbage import FOREGROUND, Owner, collect, finalize, is_held_by, references_of, state_of
from covey.plan.node_loss import evicting_taints, plan_stranded, plan_tainted
from covey.plan.scheduling.nodes import Taint
from covey.reconcile.catalog import Catalog
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.informers import Informer, by_node

_REMEMBERED_OWNERS = 4096
_NEW_NODE_SECONDS = 40  # as upstream: a pod may be created a little before the node that it names


class _Place(NamedTuple):
    group: str
    kind: str
    key: Key


class GarbageCollector:
    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._controller: Controller[_Place] = Controller(context, "garbage-collector", self._plan, 64)
        self._catalog = Catalog(context, self._on_change, self._on_new_kind)
        self._node_loss = _NodeLoss(context)
        self._dependents: dict[str, dict[_Place, None]] = {}  # by the owner's UID
        self._gone: OrderedDict[tuple[str, str], None] = OrderedDict()  # (namespace, UID)
        self._of_unknown_kinds: set[_Place] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for part in (self._catalog, self._controller, self._node_loss.controller):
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


class _NodeLoss:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.controller: Controller[Key] = Controller(context, "taint-eviction-controller", self._plan)
        self._tainted: dict[str, dict[Taint, float]] = {}  # by node, with when each was first seen
        self._stranded: set[str] = set()  # UIDs of pods whose node was seen to go
        self._pods = context.informers.of(PODS)
        self._nodes = context.informers.of(NODES)
        self._nodes.on_change(self._on_node)
        self._pods.on_change(self._on_pod)

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        name = name_of(new or old or {})
        before = self._tainted.pop(name, {})
        if new and (taints := evicting_taints(new)):
            self._tainted[name] = {taint: before.get(taint, self._context.now()) for taint in taints}
        if new is None or self._tainted.get(name, {}) != before:
            for pod in self._pods.find(by_node, name):
                if new is None:
                    self._stranded.add(uid_of(pod))
                self.controller.enqueue(key_of(pod))

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            self._stranded.discard(uid_of(old or {}))
        elif (node := node_of(new)) and (node in self._tainted or self._nodes.get(Key("", node)) is None):
            self.controller.enqueue(key_of(new))

    async def _plan(self, key: Key) -> Plan:
        pod, now = self._pods.get(key), self._context.now()
        if pod is None or not node_of(pod):
            return Plan()
        node = Key("", node_of(pod))
        if self._nodes.get(node) is not None:
            return plan_tainted(pod, self._tainted.get(node.name, {}), now)
        due = parse_time(pod["metadata"]["creationTimestamp"]) + _NEW_NODE_SECONDS
        if now < due and uid_of(pod) not in self._stranded and not is_terminating(pod):
            return Plan(wake_at=due)
        try:
            await self._context.client.get(NODES, node)
        except NotFound:
            return plan_stranded(pod, now)
        return Plan()
