"""Keeps claims and PersistentVolumes bound, like upstream's PersistentVolume controller and a provisioner."""

import asyncio

from covey.api.objects import Key, Obj, key_of, name_of
from covey.api.pods import node_of
from covey.api.resources import NODES, PODS, PVCS, PVS, STORAGE_CLASSES
from covey.api.volume_binding import pods_by_claim, volumes_by_taker
from covey.api.volumes import claim_key_of, is_bound, volume_name_of
from covey.controllers.persistentvolumeclaim.planner import Storage, plan_claim, plan_missing_claim
from covey.controllers.persistentvolumeclaim.volume_planner import plan_volume
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller

_NAME = "persistentvolume-controller"
_UNBOUND = None


def _by_volume(claim: Obj) -> tuple[str | None, ...]:
    return (volume_name_of(claim),) if is_bound(claim) else (volume_name_of(claim), _UNBOUND)


def _relevant_fields(pod: Obj) -> tuple[str, int | None]:
    return node_of(pod), pod["metadata"].get("deletionGracePeriodSeconds")


def _spec_and_labels(volume: Obj) -> tuple[object, object]:
    return volume.get("spec"), volume["metadata"].get("labels")


class PersistentVolumeClaimController:
    def __init__(self, context: Context, zonal_claims: bool = False) -> None:
        self._now = context.now
        self._claim_controller: Controller[Key] = Controller(context, _NAME, self._plan_claim)
        self._volume_controller: Controller[Key] = Controller(context, _NAME, self._plan_volume)
        self._claims, self._volumes, self._pods, classes, nodes = map(
            context.informers.of, (PVCS, PVS, PODS, STORAGE_CLASSES, NODES)
        )
        self._storage = Storage(self._volumes, classes, nodes, zonal_claims)
        self._claims.on_change(self._on_claim)
        self._volumes.on_change(self._on_volume)
        self._pods.on_change(self._on_pod)
        classes.on_change(lambda _old, _new: self._enqueue_claims(_UNBOUND))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._claim_controller.run())
            group.create_task(self._volume_controller.run())

    def _on_claim(self, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or {})
        self._claim_controller.enqueue(key)
        if not (old and new and _by_volume(old) == _by_volume(new)):
            for volume in self._volumes.find(volumes_by_taker, key):
                self._volume_controller.enqueue(key_of(volume))

    def _on_volume(self, old: Obj | None, new: Obj | None) -> None:
        volume = new or old or {}
        self._volume_controller.enqueue(key_of(volume))
        if old and new and _spec_and_labels(old) == _spec_and_labels(new):
            return
        self._enqueue_claims(name_of(volume))
        if key := claim_key_of(volume):
            self._claim_controller.enqueue(key)
        elif new:
            self._enqueue_claims(_UNBOUND)

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        if (pod := new or old) and not (old and new and _relevant_fields(old) == _relevant_fields(new)):
            for key in pods_by_claim(pod):
                self._claim_controller.enqueue(key)

    def _enqueue_claims(self, volume_name: str | None) -> None:
        for claim in self._claims.find(_by_volume, volume_name):
            self._claim_controller.enqueue(key_of(claim))

    def _plan_claim(self, key: Key) -> Plan:
        claim, users = self._claims.get(key), self._pods.find(pods_by_claim, key)
        return plan_claim(claim, users, self._storage) if claim else plan_missing_claim(key, users)

    def _plan_volume(self, key: Key) -> Plan:
        if (volume := self._volumes.get(key)) is None:
            return Plan()
        claim_key = claim_key_of(volume)
        return plan_volume(volume, self._claims.get(claim_key) if claim_key else None, self._now())
