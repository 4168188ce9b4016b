"""What faults do to the kubelet's pods: freeze them, kill them, keep them dead and cut their power."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial

from covey.api.errors import CoveyError
from covey.api.objects import name_of
from covey.api.pods import node_of
from covey.kubelet.dependencies import KubeletDependencies
from covey.kubelet.pod.worker import PodWorker

_DEATH_SECONDS = 30


class PodFaults:
    """Implements `covey.faults.enforcer.Processes`. Each `set_` method takes all that is now wanted."""

    def __init__(self, deps: KubeletDependencies, workers: Mapping[str, PodWorker]) -> None:
        self._deps = deps
        self.clocks = deps.clocks
        self._workers = workers
        self._paused: frozenset[str] = frozenset()
        self._held: Mapping[str, frozenset[str]] = {}
        self._pods_off: frozenset[str] = frozenset()
        self._nodes_off: frozenset[str] = frozenset()

    def admit(self, worker: PodWorker) -> None:
        """Puts a new worker under the faults that there are."""
        worker.set_paused(worker.uid in self._paused)
        worker.state.held = self._held.get(worker.uid, frozenset())
        worker.state.powered_off = worker.state.lost_power = self._is_off(worker)

    def set_paused(self, pod_uids: frozenset[str]) -> None:
        changed, self._paused = self._paused ^ pod_uids, pod_uids
        for worker in self._find(changed):
            worker.set_paused(worker.uid in pod_uids)

    def set_held(self, containers: Mapping[str, frozenset[str]]) -> None:
        before, self._held = self._held, containers
        for worker in self._find({*before, *containers}):
            worker.state.held = containers.get(worker.uid, frozenset())
            worker.state.notifier.notify()

    async def kill(self, pod_uids: frozenset[str], container: str = "") -> set[str]:
        workers = self._find(pod_uids)
        hit = {worker.uid for worker in workers if worker.kill(container)}
        await _wait_for_held_to_die(workers)
        return hit

    async def set_pods_off(self, pod_uids: frozenset[str]) -> None:
        changed, self._pods_off = self._pods_off ^ pod_uids, pod_uids
        await self._switch(self._find(changed))

    async def set_nodes_off(self, names: frozenset[str]) -> None:
        changed, self._nodes_off = self._nodes_off ^ names, names
        if changed:  # by the workers, not the API, because a force-deleted pod may still have processes
            await self._switch([w for w in self._workers.values() if node_of(w.state.pod) in changed])

    def _find(self, uids: Iterable[str]) -> list[PodWorker]:
        return [self._workers[uid] for uid in uids if uid in self._workers]

    def _is_off(self, worker: PodWorker) -> bool:
        return worker.uid in self._pods_off or node_of(worker.state.pod) in self._nodes_off

    async def _switch(self, workers: Sequence[PodWorker]) -> None:
        dying = [w for w in workers if self._is_off(w) and not w.state.powered_off and not w.terminated]
        for worker in workers:
            if not self._is_off(worker):
                worker.state.powered_off = False
                worker.state.notifier.notify()
        if dying:
            await self._cut_power(dying)

    async def _cut_power(self, workers: Sequence[PodWorker]) -> None:
        """The network goes first and the disks next, so that the dying processes leave no trace on either."""
        await asyncio.gather(*(self._deps.router.unplug(w.state.ip) for w in workers if w.state.ip))
        disks = self._deps.claim_filesystems
        async with disks.power_loss(frozenset(w.uid for w in workers)) if disks else nullcontext():
            for worker in workers:
                worker.state.powered_off = worker.state.lost_power = True
                worker.kill()
                worker.state.notifier.notify()
            await _wait_for_held_to_die(workers)


async def _wait_for_held_to_die(workers: Sequence[PodWorker]) -> None:
    """A container that is not held may start again at once, so it is not waited for."""
    for worker in workers:
        try:
            async with asyncio.timeout(_DEATH_SECONDS):
                await worker.state.notifier.wait_until(partial(_held_are_dead, worker))
        except TimeoutError:
            name = name_of(worker.state.pod)
            raise CoveyError(f"a process of {name} is still there {_DEATH_SECONDS} s after SIGKILL") from None


def _held_are_dead(worker: PodWorker) -> bool:
    return not any(c.is_alive and worker.state.must_be_dead(c.name) for c in worker.containers)
