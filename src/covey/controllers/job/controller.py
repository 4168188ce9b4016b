"""Runs each Job's pods, and removes the Job when its time to live is over."""

import asyncio
from contextlib import suppress

from covey.api.errors import NotFound
from covey.api.objects import Key, Obj, controller_of, key_of, namespace_of, uid_of
from covey.api.resources import JOBS, PODS
from covey.controllers.common.owner_controller import OwnerController
from covey.controllers.job.planner import plan_job
from covey.controllers.job.pods import TRACKING_FINALIZER, has_tracking_finalizer, remove_tracking_finalizer
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller
from covey.reconcile.informers import by_owner_uid

_NAME = "job-controller"


class JobController:
    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._owner_controller = OwnerController(
            context, _NAME, JOBS, PODS, plan_job, adopted_finalizers=[TRACKING_FINALIZER]
        )
        # Pods that have the tracking finalizer and no Job left to remove it.
        self._orphans: Controller[Key] = Controller(context, _NAME, self._plan_orphan)
        self._jobs, self._pods = self._owner_controller.owners, self._owner_controller.children
        self._jobs.on_change(self._on_job)
        self._pods.on_change(self._on_pod)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._owner_controller.run())
            group.create_task(self._orphans.run())

    def _on_job(self, old: Obj | None, new: Obj | None) -> None:
        if old is not None and new is None:
            for pod in self._pods.find(by_owner_uid, uid_of(old)):
                self._orphans.enqueue(key_of(pod))

    def _on_pod(self, _old: Obj | None, new: Obj | None) -> None:
        if new is not None and self._looks_orphaned(new):
            self._orphans.enqueue(key_of(new))

    def _looks_orphaned(self, pod: Obj) -> bool:
        if not has_tracking_finalizer(pod):
            return False
        owner = controller_of(pod)
        job = self._jobs.get(Key(namespace_of(pod), owner["name"])) if owner else None
        return owner is None or job is None or uid_of(job) != owner["uid"]

    async def _plan_orphan(self, key: Key) -> Plan:
        pod = self._pods.get(key)
        if pod is None or not self._looks_orphaned(pod):
            return Plan()
        if owner := controller_of(pod):
            with suppress(NotFound):  # the cache may only be behind
                if uid_of(await self._client.get(JOBS, Key(key.namespace, owner["name"]))) == owner["uid"]:
                    return Plan()
        return Plan([remove_tracking_finalizer(pod)])
