"""Binds claims, notes the node that uses each, and keeps them while they are in use."""

from covey.api.objects import Key, Obj, key_of, namespace_of
from covey.api.pods import claim_names, node_of
from covey.api.resources import PODS, PVCS
from covey.controllers.persistentvolumeclaim.planner import plan_claim
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


def _by_claim(pod: Obj) -> list[Key]:
    return [Key(namespace_of(pod), name) for name in claim_names(pod)]


def _relevant_fields(pod: Obj) -> tuple[str, int | None]:
    return node_of(pod), pod["metadata"].get("deletionGracePeriodSeconds")


class PersistentVolumeClaimController:
    def __init__(self, context: Context) -> None:
        self._controller: Controller[Key] = Controller(context, "persistentvolume-controller", self._plan)
        self._claims = context.informers.of(PVCS)
        self._pods = context.informers.of(PODS)
        self._claims.on_change(self._on_claim)
        self._pods.on_change(self._on_pod)

    async def run(self) -> None:
        await self._controller.run()

    def _on_claim(self, _old: Obj | None, new: Obj | None) -> None:
        if new is not None:
            self._controller.enqueue(key_of(new))

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        if (
            (pod := new or old)
            and node_of(pod)
            and not (old and new and _relevant_fields(old) == _relevant_fields(new))
        ):
            for key in _by_claim(pod):
                self._controller.enqueue(key)

    def _plan(self, key: Key) -> Plan:
        claim = self._claims.get(key)
        return plan_claim(claim, self._pods.find(_by_claim, key)) if claim else Plan()
