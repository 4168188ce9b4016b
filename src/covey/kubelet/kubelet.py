"""The node agent: runs the pods of every virtual node as sandboxed processes."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from covey.api.errors import BadRequest, not_found
from covey.api.objects import Key, Obj, is_terminating, key_of, name_of, uid_of
from covey.api.pods import is_finished, is_ready, node_of
from covey.api.resources import PODS, PVCS, Resource
from covey.client.pod_streams import PodStreams
from covey.images.store import ImageStore
from covey.kubelet.config import KubeletConfig
from covey.kubelet.dependencies import COMPONENT, Machine
from covey.kubelet.directories import remove
from covey.kubelet.node_controller import is_up
from covey.kubelet.notifier import Changes
from covey.kubelet.pod.inputs import reference_to, references
from covey.kubelet.pod.status import pod_status
from covey.kubelet.pod.worker import Pod
from covey.kubelet.server.server import NodeStreams
from covey.linux.net.router import Router
from covey.reconcile.actions import Delete, InOrder, Plan, set_status
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


class Kubelet:
    def __init__(
        self,
        context: Context,
        config: KubeletConfig,
        router: Router,
        images: ImageStore,
        network_settled: Callable[[], Awaitable[None]],
    ) -> None:
        self.streams: PodStreams = NodeStreams(self._find)
        self._machine = Machine(context, config, router, images, network_settled)
        self._informer = context.informers.of(PODS)
        self._statuses: Controller[Key] = Controller(context, COMPONENT, self._plan, workers=64)
        self._by_uid: dict[str, Pod] = {}
        #: The newest pod of each name, kept past its deletion until its files are gone.
        self._by_name: dict[Key, Pod] = {}
        self._readers: dict[tuple[str, str, str], set[Pod]] = {}
        self._paused: frozenset[str] = frozenset()
        #: Pods whose stored status still says Ready from before covey restarted; None until that is known.
        self._stale: set[str] | None = None
        self._progress = Changes()
        self._shutting_down = False

    async def run(self) -> None:
        machine = self._machine
        machine.storage.prepare()
        pods = self._informer.all()
        orphans = machine.storage.orphans(pods, machine.sources[PVCS].all())
        self._stale = {uid_of(pod) for pod in pods if node_of(pod) and is_ready(pod) and not is_finished(pod)}
        self._progress.notify()
        for pod in pods:
            machine.addresses.resume(pod)
        async with asyncio.TaskGroup() as self._tasks:
            for job in (machine.nodes.run(), self._statuses.run(), remove(*orphans)):
                self._tasks.create_task(job)
            for resource, informer in machine.sources.items():
                informer.on_change(partial(self._on_source, resource))
            machine.nodes.informer.on_change(self._on_node)
            self._informer.on_change(self._on_pod)

    async def resumed(self) -> None:
        """Wait until no pod claims to be Ready on the strength of a run that ended with covey."""
        await self._progress.until(lambda: self._stale == set())

    async def stop(self, grace: float) -> None:
        """End every process, without preStop hooks or a word to the API. The pods resume at the next `up`."""
        self._shutting_down = True
        pods = list(self._by_uid.values())
        for pod in pods:
            pod.set_paused(False)
            pod.stop(min(grace, pod.state.grace), hooks=False, quietly=True)
        for pod in pods:
            await pod.until_dead()

    def set_paused(self, pod_uids: frozenset[str]) -> None:
        changed, self._paused = self._paused ^ pod_uids, pod_uids
        for uid in changed & self._by_uid.keys():
            self._by_uid[uid].set_paused(uid in pod_uids)

    def kill(self, pod_uid: str) -> None:
        """Its containers then restart as their policy says."""
        if pod := self._by_uid.get(pod_uid):
            pod.kill()

    def _find(self, key: Key) -> Pod:
        stored = self._informer.get(key)
        if stored is None:
            raise not_found(PODS.id, key.name)
        if uid_of(stored) not in self._by_uid:
            raise BadRequest(f"pod {key.name} does not have a host assigned")
        return self._by_uid[uid_of(stored)]

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        uid = uid_of(new or old or {})
        if self._stale and uid in self._stale and not (new and is_ready(new)):
            self._stale.remove(uid)
            self._progress.notify()
        pod = self._by_uid.get(uid)
        if new is None:
            if pod is not None:
                pod.on_removed()
        elif node_of(new) and not self._shutting_down:
            self._statuses.enqueue(key_of(new))
            if pod is None:
                self._admit(new)
            else:
                pod.update(new)

    def _admit(self, stored: Obj) -> None:
        key = key_of(stored)
        pod = Pod(self._machine, stored, self._by_name.get(key), partial(self._statuses.enqueue, key))
        pod.set_paused(pod.uid in self._paused)
        self._by_uid[pod.uid] = self._by_name[key] = pod
        self._tasks.create_task(self._live(key, pod))

    async def _live(self, key: Key, pod: Pod) -> None:
        named = references(pod.state.pod)
        for reference in named:
            self._readers.setdefault(reference, set()).add(pod)
        await self._progress.until(lambda: pod.uid not in (self._stale or ()))
        await pod.live()
        for reference in named:
            self._readers[reference].remove(pod)
            if not self._readers[reference]:
                del self._readers[reference]
        del self._by_uid[pod.uid]
        if self._by_name.get(key) is pod:
            del self._by_name[key]

    def _on_source(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        readers = list(self._readers.get(reference_to(resource, new or old or {}), ()))
        for pod in readers:
            pod.on_source_changed()
        if resource == PVCS and old and new is None:
            self._tasks.create_task(self._remove_claim(self._machine.storage.claim(old), readers))

    async def _remove_claim(self, directory: Path, readers: list[Pod]) -> None:
        for pod in readers:
            if pod.state.volumes.uses(directory):
                await pod.until_dead()
        await remove(directory)

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if is_up(old) != is_up(new):
            # Not from the informer: a pod that was deleted by force may still have processes.
            name = name_of(new or old or {})
            for pod in self._by_uid.values():
                if node_of(pod.state.pod) == name:
                    pod.on_node_changed()

    def _plan(self, key: Key) -> Plan:
        stored = self._informer.get(key)
        pod = self._by_uid.get(uid_of(stored)) if stored else None
        if stored is None or pod is None or self._shutting_down:
            return Plan()
        steps = []
        untouched = "startTime" not in stored.get("status", {}) and not is_ready(stored)
        if pod.state.node_up or not untouched:
            steps = set_status(PODS, stored, pod_status(stored, pod.facts(), self._machine.context.now()))
        if pod.dead and is_terminating(stored) and stored["metadata"].get("deletionGracePeriodSeconds") != 0:
            steps.append(Delete(PODS, stored, grace=0))
        return Plan([InOrder(steps)] if steps else [])
