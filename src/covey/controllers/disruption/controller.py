"""Watches PodDisruptionBudgets, their pods and their workloads, and runs the planner."""

from contextlib import suppress

from covey.api import lws_labels
from covey.api.errors import MethodNotAllowed, NotFound
from covey.api.objects import (
    Key,
    Obj,
    annotations_of,
    controller_of,
    dig,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from covey.api.pods import is_ready
from covey.api.quantities import parse_count
from covey.api.resources import DEPLOYMENTS, PDBS, PODS, REPLICA_SETS, STATEFUL_SETS
from covey.api.selectors import Selector
from covey.controllers.disruption.planner import fail_safe, needs_scales, plan_budget
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


def _relevant_fields(pod: Obj) -> tuple[object, ...]:
    return is_ready(pod), is_terminating(pod), labels_of(pod), controller_of(pod)


class DisruptionController:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._controller: Controller[Key] = Controller(context, "disruption-controller", self._plan)
        self._selectors: dict[str, dict[str, Selector]] = {}  # by namespace and budget
        self._workloads = {
            r.kind: context.informers.of(r) for r in (STATEFUL_SETS, REPLICA_SETS, DEPLOYMENTS)
        }
        self._budgets = context.informers.of(PDBS)
        self._pods = context.informers.of(PODS)
        self._budgets.on_change(self._on_budget)
        self._pods.on_change(self._on_pod)
        for informer in self._workloads.values():
            informer.on_change(self._on_workload)

    async def run(self) -> None:
        await self._controller.run()

    def _on_budget(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or {})
        selectors = self._selectors.setdefault(key.namespace, {})
        selectors.pop(key.name, None)
        if (spec := dig(new, "spec", "selector")) is not None:
            selectors[key.name] = Selector.from_spec(spec)
        if not selectors:
            del self._selectors[key.namespace]
        self._controller.enqueue(key)

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        namespace = namespace_of(new or old or {})
        if namespace not in self._selectors or (
            old and new and _relevant_fields(old) == _relevant_fields(new)
        ):
            return
        for name, selector in self._selectors[namespace].items():
            if any(pod and selector.matches(labels_of(pod)) for pod in (old, new)):
                self._controller.enqueue(Key(namespace, name))

    def _on_workload(self, old: Obj | None, new: Obj | None) -> None:
        if (obj := new or old) and dig(old, "spec", "replicas") != dig(new, "spec", "replicas"):
            for name in self._selectors.get(namespace_of(obj), ()):
                self._controller.enqueue(Key(namespace_of(obj), name))

    async def _plan(self, key: Key) -> Plan:
        budget = self._budgets.get(key)
        if budget is None:
            return Plan()
        selector = self._selectors.get(key.namespace, {}).get(key.name)
        pods = [] if selector is None else self._pods.select(key.namespace, selector)
        owners = {owner["uid"]: (owner, pod) for pod in pods if (owner := controller_of(pod))}
        scales: dict[str, int] = {}
        for owner, pod in owners.values() if needs_scales(budget) else ():
            if (found := await self._scale(owner, pod)) is None:
                return fail_safe(
                    budget, f'found no controllers for pod "{name_of(pod)}"', self._context.now()
                )
            scales[found[0]] = found[1]
        return plan_budget(budget, pods, scales, self._context.now())

    async def _scale(self, owner: Obj, pod: Obj) -> tuple[str, int] | None:
        """The UID of the workload behind an owner reference, and how many pods it should have."""
        key = Key(namespace_of(pod), owner["name"])
        group, kind = owner["apiVersion"].rpartition("/")[0], owner["kind"]
        if kind == PODS.kind and (size := parse_count(annotations_of(pod).get(lws_labels.SIZE, ""))):
            return owner["uid"], size - 1  # a leader stands in for upstream's StatefulSet of workers
        workload = None
        if group == "apps" and kind in self._workloads:
            workload = self._workloads[kind].get(key)
        else:
            for resource in await self._context.client.resources():
                if resource.group == group and resource.kind == kind and "scale" in resource.subresources:
                    with suppress(NotFound, MethodNotAllowed):
                        workload = await self._context.client.get(resource, key, "scale")
        if workload is None or uid_of(workload) != owner["uid"]:
            return None
        if (parent := controller_of(workload)) and parent["kind"] == DEPLOYMENTS.kind != kind:
            return await self._scale(parent, pod)
        return owner["uid"], dig(workload, "spec", "replicas", default=0)
