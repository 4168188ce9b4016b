"""The kubelet: gives each bound pod a worker, and writes the pod's status to the API."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from covey.api.errors import BadRequest, not_found
from covey.api.objects import Key, Obj, is_terminating, key_of, name_of, uid_of
from covey.api.pods import is_finished, is_ready, node_of
from covey.api.resources import PODS, Resource
from covey.client.pod_streams import PodStreams
from covey.images.service import ImageService
from covey.kubelet.config import KubeletConfig
from covey.kubelet.container.image_rules import Rules
from covey.kubelet.dependencies import COMPONENT, KubeletDependencies
from covey.kubelet.node_status_controller import is_up
from covey.kubelet.notifier import Notifier
from covey.kubelet.pod.inputs import reference_to, references
from covey.kubelet.pod.status import generate_pod_status
from covey.kubelet.pod.worker import PodWorker
from covey.kubelet.pod_faults import PodFaults
from covey.kubelet.server.server import KubeletServer
from covey.linux.net.router import Router
from covey.reconcile.actions import Delete, InOrder, Plan, set_status
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller

if TYPE_CHECKING:
    from covey.kubelet.claim_filesystems import ClaimFilesystems

#: How long pods get when the cluster stops: seconds, their own periods and preStop hooks, or the default.
Grace = float | Literal["pod"] | None
_DEFAULT_GRACE_SECONDS = 3


def _seconds(grace: Grace, worker: PodWorker) -> float:
    if grace is None:
        return min(_DEFAULT_GRACE_SECONDS, worker.state.grace)
    return worker.state.grace if grace == "pod" else grace


class Kubelet:
    """One kubelet serves every virtual node. It does the work of upstream's syncLoop and status manager."""

    def __init__(
        self,
        context: Context,
        config: KubeletConfig,
        router: Router,
        images: ImageService,
        network_settled: Callable[[], Awaitable[None]],
    ) -> None:
        self.streams: PodStreams = KubeletServer(self._find_worker)
        self._deps = KubeletDependencies(context, config, router, images, network_settled)
        self._informer = context.informers.of(PODS)
        self._status_manager: Controller[Key] = Controller(context, COMPONENT, self._sync, workers=64)
        self._workers_by_uid: dict[str, PodWorker] = {}
        self._worker_tasks: dict[str, asyncio.Task[None]] = {}
        #: The worker of the newest pod of each name. It stays after deletion until the pod's files are gone.
        self._workers_by_name: dict[Key, PodWorker] = {}
        self._workers_by_reference: dict[tuple[str, str, str], set[PodWorker]] = {}
        self.faults = PodFaults(self._deps, self._workers_by_uid)
        #: Pods whose stored status still says Ready from before covey restarted; None until that is known.
        self._stale_ready: set[str] | None = None
        self._notifier = Notifier()
        self._shutting_down = False

    def enable_disk_faults(self) -> "ClaimFilesystems":
        """Puts every claim on a filesystem that can fail. Call it before `run`."""
        from covey.kubelet.claim_filesystems import ClaimFilesystems

        self._deps.claim_filesystems = ClaimFilesystems(self._deps.context, self._deps.dirs, self._kill)
        return self._deps.claim_filesystems

    async def run(self) -> None:
        deps = self._deps
        deps.dirs.prepare()
        pods = self._informer.all()
        self._stale_ready = {
            uid_of(pod) for pod in pods if node_of(pod) and is_ready(pod) and not is_finished(pod)
        }
        self._notifier.notify()
        for pod in pods:
            deps.ipam.resume(pod)
        async with asyncio.TaskGroup() as self._tasks:
            for job in (deps.nodes.run(), self._status_manager.run()):
                self._tasks.create_task(job)
            for resource, informer in deps.reference_informers.items():
                informer.on_change(partial(self._on_reference, resource))
            deps.nodes.informer.on_change(self._on_node)
            self._informer.on_change(self._on_pod)

    async def find_gpus(self) -> None:
        """Returns once the nodes show the host's GPUs. Nothing looks for them until a pod asks for one."""
        await self._deps.gpus.refresh()

    async def resumed(self) -> None:
        """Waits until every pod that was still marked Ready from before covey restarted is marked unready."""
        await self._notifier.wait_until(lambda: self._stale_ready == set())

    async def stop(self, grace: Grace) -> list[Key]:
        """Stops every container without status updates, and returns the pods that had to be killed.

        The pods resume at the next `up`.
        """
        self._shutting_down = True
        workers = {worker: worker.instances for worker in self._workers_by_uid.values()}
        for worker in workers:
            worker.set_paused(False)
            worker.stop(_seconds(grace, worker), hooks=grace == "pod", quietly=True)
        for worker in workers:
            await worker.wait_terminated()
        return [key_of(w.state.pod) for w, ran in workers.items() if any(i.outlasted_grace for i in ran)]

    def seconds_to_stop(self, grace: Grace) -> float:
        return max((_seconds(grace, worker) for worker in self._workers_by_uid.values()), default=0)

    def set_image_rules(self, images: Rules, entrypoints: Rules) -> None:
        """Running containers are left alone. Those that wait try again at once, if their rules differ."""
        self._deps.config = replace(
            self._deps.config, image_map=tuple(images), entrypoints=tuple(entrypoints)
        )
        for worker in self._workers_by_uid.values():
            worker.state.notifier.notify()

    async def stale_pods(self) -> list[str]:
        """Returns the UIDs of the pods that run an image whose name now belongs to another in the cache."""
        running = [
            (worker.uid, *image)
            for worker in self._workers_by_uid.values()
            for container in worker.containers
            if (image := container.running_image)
        ]
        cached = await self._deps.images.cached_ids({reference for _, reference, _ in running})
        return [uid for uid, reference, image_id in running if cached.get(reference, image_id) != image_id]

    def _kill(self, pod_uid: str) -> None:
        """Kills the pod's containers, which then restart according to their restart policy."""
        if worker := self._workers_by_uid.get(pod_uid):
            worker.kill()

    async def wait_until_unused(self, resource: Resource, deleted: Obj) -> None:
        """Waits until no process uses the directory of a deleted pod or claim."""
        if resource == PODS:
            if running := self._worker_tasks.get(uid_of(deleted)):
                await asyncio.wait([running])
            return
        directory = self._deps.dirs.pvc_dir(deleted)  # a claim of another name may have used it since
        for worker in list(self._workers_by_uid.values()):
            if worker.state.volumes.uses(directory):
                await worker.wait_terminated()

    def _find_worker(self, key: Key) -> PodWorker:
        pod = self._informer.get(key)
        if pod is None:
            raise not_found(PODS.id, key.name)
        if uid_of(pod) not in self._workers_by_uid:
            raise BadRequest(f"pod {key.name} does not have a host assigned")
        return self._workers_by_uid[uid_of(pod)]

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        uid = uid_of(new or old or {})
        if self._stale_ready and uid in self._stale_ready and not (new and is_ready(new)):
            self._stale_ready.remove(uid)
            self._notifier.notify()
        worker = self._workers_by_uid.get(uid)
        if new is None:
            if worker is not None:
                worker.on_removed()
        elif node_of(new) and not self._shutting_down:
            self._status_manager.enqueue(key_of(new))
            if worker is None:
                self._add_pod(new)
            else:
                worker.update(new)

    def _add_pod(self, pod: Obj) -> None:
        key = key_of(pod)
        worker = PodWorker(
            self._deps, pod, self._workers_by_name.get(key), partial(self._status_manager.enqueue, key)
        )
        self.faults.admit(worker)
        self._workers_by_uid[worker.uid] = self._workers_by_name[key] = worker
        self._worker_tasks[worker.uid] = self._tasks.create_task(self._run_worker(key, worker))

    async def _run_worker(self, key: Key, worker: PodWorker) -> None:
        referenced = references(worker.state.pod)
        for reference in referenced:
            self._workers_by_reference.setdefault(reference, set()).add(worker)
        await self._notifier.wait_until(lambda: worker.uid not in (self._stale_ready or ()))
        await worker.run()
        for reference in referenced:
            self._workers_by_reference[reference].remove(worker)
            if not self._workers_by_reference[reference]:
                del self._workers_by_reference[reference]
        del self._workers_by_uid[worker.uid], self._worker_tasks[worker.uid]
        if self._workers_by_name.get(key) is worker:
            del self._workers_by_name[key]

    def _on_reference(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        """Tells workers that an object their pod refers to has changed."""
        for worker in list(self._workers_by_reference.get(reference_to(resource, new or old or {}), ())):
            worker.on_reference_changed()

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if is_up(old) != is_up(new):
            # Uses the workers, not the informer, because a force-deleted pod may still have processes.
            name = name_of(new or old or {})
            for worker in self._workers_by_uid.values():
                if node_of(worker.state.pod) == name:
                    worker.on_node_changed()

    def _sync(self, key: Key) -> Plan:
        """Plans the pod's status update, and the final deletion of a terminating pod that has stopped."""
        pod = self._informer.get(key)
        worker = self._workers_by_uid.get(uid_of(pod)) if pod else None
        if pod is None or worker is None or self._shutting_down:
            return Plan()
        steps = []
        untouched = "startTime" not in pod.get("status", {}) and not is_ready(pod)
        if worker.state.node_up or not untouched:
            steps = set_status(
                PODS, pod, generate_pod_status(pod, worker.runtime_status(), self._deps.context.now())
            )
        if (
            worker.terminated
            and is_terminating(pod)
            and pod["metadata"].get("deletionGracePeriodSeconds") != 0
        ):
            steps.append(Delete(PODS, pod, grace=0))
        return Plan([InOrder(steps)] if steps else [])
