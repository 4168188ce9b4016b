"""Deletes pods whose node is gone, or has a taint that they do not tolerate."""

from covey.api.errors import NotFound
from covey.api.objects import Key, Obj, is_terminating, key_of, name_of, parse_time, uid_of
from covey.api.pods import node_of
from covey.api.resources import NODES, PODS
from covey.api.taints import Taint
from covey.controllers.node_lifecycle.planner import no_execute_taints, plan_orphaned_pod, plan_taint_eviction
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.informers import by_node

_NEW_NODE_SECONDS = 40  # as upstream: a pod may be created a little before the node that it names


class NodeLifecycleController:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._controller: Controller[Key] = Controller(context, "taint-eviction-controller", self._plan)
        self._tainted: dict[str, dict[Taint, float]] = {}  # by node, with when each was first seen
        self._orphaned: set[str] = set()  # UIDs of pods whose node was seen to go
        self._pods = context.informers.of(PODS)
        self._nodes = context.informers.of(NODES)
        self._nodes.on_change(self._on_node)
        self._pods.on_change(self._on_pod)

    async def run(self) -> None:
        await self._controller.run()

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        name = name_of(new or old or {})
        before = self._tainted.pop(name, {})
        if new and (taints := no_execute_taints(new)):
            self._tainted[name] = {taint: before.get(taint, self._context.now()) for taint in taints}
        if new is None or self._tainted.get(name, {}) != before:
            for pod in self._pods.find(by_node, name):
                if new is None:
                    self._orphaned.add(uid_of(pod))
                self._controller.enqueue(key_of(pod))

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        if new is None:
            self._orphaned.discard(uid_of(old or {}))
        elif (node := node_of(new)) and (node in self._tainted or self._nodes.get(Key("", node)) is None):
            self._controller.enqueue(key_of(new))

    async def _plan(self, key: Key) -> Plan:
        pod, now = self._pods.get(key), self._context.now()
        if pod is None or not node_of(pod):
            return Plan()
        node = Key("", node_of(pod))
        if self._nodes.get(node) is not None:
            return plan_taint_eviction(pod, self._tainted.get(node.name, {}), now)
        due = parse_time(pod["metadata"]["creationTimestamp"]) + _NEW_NODE_SECONDS
        if now < due and uid_of(pod) not in self._orphaned and not is_terminating(pod):
            return Plan(wake_at=due)
        try:
            await self._context.client.get(NODES, node)
        except NotFound:
            return plan_orphaned_pod(pod, now)
        return Plan()
