"""The DisaggregatedSet controller."""

from covey.api.kinds.disaggregatedset.roles import SERVICE_SUFFIX
from covey.api.objects import Key, Obj, key_of
from covey.api.resources import DISAGGREGATED_SETS, LEADER_WORKER_SETS, ROLE_SCALERS, SERVICES
from covey.controllers.common.sets.controller import InformerLister
from covey.controllers.disaggregatedset.planner import plan_disaggregated_set
from covey.controllers.disaggregatedset.spec import DisaggregatedSet, View
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


class DisaggregatedSetController:
    """Routes changes by name, not by owner, so that a set also hears of objects that take its names."""

    def __init__(self, context: Context) -> None:
        self._now = context.now
        self._controller: Controller[Key] = Controller(context, "disaggregatedset-controller", self._plan)
        self.run = self._controller.run
        #: Reading a spec validates its templates, which is too slow for every pass.
        self._specs: dict[Key, DisaggregatedSet] = {}
        self._sets = context.informers.of(DISAGGREGATED_SETS)
        self._sets.on_change(self._on_set)
        self._children = {r: context.informers.of(r) for r in (LEADER_WORKER_SETS, ROLE_SCALERS, SERVICES)}
        for informer in self._children.values():
            informer.on_change(self._on_child)

    def _on_set(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or {})
        if not (old and new and old.get("spec") == new.get("spec")):
            self._specs.pop(key, None)
        self._controller.enqueue(key)

    def _on_child(self, old: Obj | None, new: Obj | None) -> None:
        child = new or old or {}
        namespace, name = key_of(child)
        if child["kind"] == SERVICES.kind and not name.endswith(SERVICE_SUFFIX):
            return
        while name := name.rpartition("-")[0]:
            if self._sets.get(key := Key(namespace, name)):
                self._controller.enqueue(key)

    def _plan(self, key: Key) -> Plan:
        if (obj := self._sets.get(key)) is None:
            return Plan()
        if key not in self._specs:
            self._specs[key] = DisaggregatedSet.read(obj)
        view = View(obj, self._specs[key], InformerLister(key.namespace, self._children))
        return plan_disaggregated_set(view, self._now())
