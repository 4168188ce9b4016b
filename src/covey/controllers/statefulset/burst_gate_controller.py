"""Lifts the `covey/burst` scheduling gate."""

import asyncio
from collections.abc import Hashable, Iterable

from covey.api.objects import Key, Obj
from covey.api.resources import PODS
from covey.controllers.common.sets.controller import SetController
from covey.controllers.common.sets.members import is_gated
from covey.controllers.statefulset.burst_gates import PLANNER, remove_gate, set_of
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller

_NAME = "burst-gate-controller"


def _gated_by_set(pod: Obj) -> Iterable[Hashable]:
    return (set_of(pod),) if is_gated(pod) else ()


class BurstGateController:
    def __init__(self, context: Context) -> None:
        self._pods = context.informers.of(PODS)
        self._unowned_pods = Controller(context, _NAME, self._plan_unowned_pod)
        self._sets = SetController(context, _NAME, PLANNER, reads=(), should_sync=self._has_gated_pods)
        self._sets.watch(PODS, self._on_pod)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._sets.run())
            group.create_task(self._unowned_pods.run())

    def _has_gated_pods(self, key: Key) -> bool:
        return bool(self._pods.find(_gated_by_set, key))

    def _on_pod(self, key: Key) -> None:
        self._sets.enqueue_member(key)
        if self._plan_unowned_pod(key).actions:
            self._unowned_pods.enqueue(key)

    def _plan_unowned_pod(self, key: Key) -> Plan:
        pod = self._pods.get(key)
        return Plan([remove_gate(pod)] if pod and is_gated(pod) and set_of(pod) is None else [])
