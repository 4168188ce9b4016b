"""Binds pods to nodes."""

from collections.abc import Iterable

from covey.api.objects import Key, Obj, is_terminating, key_of, labels_of, name_of, uid_of
from covey.api.pods import is_finished, node_of
from covey.api.resources import NAMESPACES, NODES, PODS, PVCS
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.scheduler.binding import SCHEDULER_NAME, awaits_node, bind, explain
from covey.scheduler.cache import Ledger
from covey.scheduler.node_info import Node, NodeRules
from covey.scheduler.pod_info import Pod, counted_labels
from covey.scheduler.schedule_one import Refusal, place
from covey.scheduler.unschedulable_queue import Waiting


class Scheduler:
    """A pod enters the ledger when its node is chosen, so bindings need not wait for one another."""

    def __init__(self, context: Context) -> None:
        self._now = context.now
        self._ledger = Ledger()
        self._waiting = Waiting(self._ledger.namespaces)
        self._controller: Controller[Key] = Controller(context, SCHEDULER_NAME, self._plan, workers=64)
        self._pods = context.informers.of(PODS)
        self._claims = context.informers.of(PVCS)
        context.informers.of(NODES).on_change(self._on_node)
        context.informers.of(NAMESPACES).on_change(self._on_namespace)
        self._claims.on_change(self._on_claim)
        self._pods.on_change(self._on_pod)

    async def run(self) -> None:
        await self._controller.run()

    def _plan(self, key: Key) -> Plan:
        obj = self._pods.get(key)
        if obj is None or not awaits_node(obj):
            return Plan()
        if promised := self._ledger.residents.get(uid_of(obj)):
            # The binding failed, or the watch has yet to show it. Only the same node is safe to ask for.
            if promised[1] in self._ledger.nodes:
                return bind(obj, promised[1])
            self._depart(uid_of(obj))
        pod, rules = Pod.of(obj), NodeRules.of(obj["spec"])
        claims = {name: self._claims.get(Key(key.namespace, name)) for name in pod.claims}
        outcome = place(pod, rules, claims, self._ledger)
        if isinstance(outcome, Refusal):
            self._retry(self._waiting.park(key, pod, rules, outcome))
            return explain(obj, outcome.message, self._now())
        self._retry(self._waiting.release(key))
        self._arrive(uid_of(obj), pod, outcome)
        return bind(obj, outcome)

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        obj = new or old
        assert obj is not None
        uid, changed = uid_of(obj), old is None or new is None or _differs(old, new)
        if new is not None and awaits_node(new):
            if changed:
                self._controller.enqueue(key_of(new))
            return
        self._retry(self._waiting.release(key_of(obj)))
        node = "" if new is None or is_finished(new) else node_of(new)
        resident = self._ledger.residents.get(uid)
        # Labels may also have changed between the choice of a node and the binding.
        if resident and resident[1] == node and not changed and resident[0].labels == counted_labels(obj):
            return
        if resident:
            self._depart(uid)
        if node:
            self._arrive(uid, Pod.of(obj), node)

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if (obj := new or old) and self._ledger.set_node(name_of(obj), Node.of(new) if new else None):
            self._retry(self._waiting.everyone())

    def _on_namespace(self, old: Obj | None, new: Obj | None) -> None:
        if new is not None:
            self._ledger.namespaces[name_of(new)] = labels_of(new)
            if old is not None and labels_of(old) != labels_of(new):
                self._retry(self._waiting.everyone())
        elif old is not None:
            del self._ledger.namespaces[name_of(old)]

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        if claim := new or old:
            self._retry(self._waiting.on_claim(key_of(claim)))

    def _arrive(self, uid: str, pod: Pod, node: str) -> None:
        self._ledger.add(uid, pod, node)
        self._retry(self._waiting.on_arrival(pod))

    def _depart(self, uid: str) -> None:
        self._retry(self._waiting.on_departure(self._ledger.remove(uid)))

    def _retry(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._controller.enqueue(key)


def _differs(old: Obj, new: Obj) -> bool:
    """In anything that placement reads, apart from the node itself."""
    before, after = old["metadata"], new["metadata"]
    return (
        before.get("labels") != after.get("labels")
        or before.get("ownerReferences") != after.get("ownerReferences")
        or is_terminating(old) != is_terminating(new)
        or (node_of(old) == node_of(new) and old["spec"] != new["spec"])
    )
