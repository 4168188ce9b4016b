"""The StatefulSet controller."""

from covey.api.objects import Key
from covey.api.resources import CONTROLLER_REVISIONS, PODS, PVCS
from covey.controllers.common.sets.controller import SetController, parent_of, pods_for_claim
from covey.controllers.statefulset.planner import PLANNER
from covey.reconcile.context import Context


class StatefulSetController:
    def __init__(self, context: Context) -> None:
        self._sets = SetController(
            context, "statefulset-controller", PLANNER, reads=(PVCS, CONTROLLER_REVISIONS)
        )
        self._sets.watch(PODS, self._sets.enqueue_member)
        self._sets.watch(PVCS, self._on_claim)
        self._sets.watch(CONTROLLER_REVISIONS, lambda revision: self._sets.enqueue_set(parent_of(revision)))

    async def run(self) -> None:
        await self._sets.run()

    def _on_claim(self, claim: Key) -> None:
        for pod in pods_for_claim(claim):
            self._sets.enqueue_member(pod)
