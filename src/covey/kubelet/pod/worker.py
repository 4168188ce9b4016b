"""One pod, from when it is bound to a node until its files are gone."""

import asyncio
import logging
import math
from collections.abc import Callable
from functools import partial

from covey.api.errors import CoveyError
from covey.api.objects import Obj, dig, is_terminating, parse_time, uid_of
from covey.api.pods import ip_of, is_finished
from covey.kubelet.container.instance import ContainerRun
from covey.kubelet.container.worker import Container
from covey.kubelet.dependencies import Machine
from covey.kubelet.directories import remove
from covey.kubelet.pod.state import PodState
from covey.kubelet.pod.status import PodFacts

log = logging.getLogger(__name__)

#: As a kubelet's, for a pod that was deleted by force.
_FORCED_GRACE = 2
_RETRY_SECONDS = 5
_PAST_DEADLINE = ("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")


class Pod:
    def __init__(self, machine: Machine, pod: Obj, predecessor: "Pod | None", publish: Callable[[], None]):
        self.state = state = PodState(machine, pod, publish)
        self.uid = uid_of(pod)
        #: No process of this pod, or of an earlier one of its name, exists or ever will.
        self.dead = False
        self._predecessor = predecessor
        self._inits = [
            Container(state, spec, init=True, may_stop=partial(self._nothing_runs_after, index))
            for index, spec in enumerate(pod["spec"].get("initContainers", ()))
        ]
        self._mains = [
            Container(state, s, init=False, may_stop=lambda: True) for s in pod["spec"]["containers"]
        ]
        self.containers = [*self._inits, *self._mains]
        self._volumes_stale = asyncio.Event()
        self._deadline: asyncio.TimerHandle | None = None
        self._failure: tuple[str, str] | None = None
        self._removed = False
        self.update(pod)

    @property
    def runs(self) -> list[ContainerRun]:
        return [container.run for container in self.containers if container.run]

    def facts(self) -> PodFacts:
        statuses = {container.name: container.status for container in self.containers}
        has_sandbox, failure = self.state.network is not None, self._failure if self.dead else None
        return PodFacts(self.state.ip, statuses, has_sandbox, self.dead, failure)

    def update(self, pod: Obj) -> None:
        before, self.state.pod = self.state.pod["metadata"], pod
        if any(before.get(field) != pod["metadata"].get(field) for field in ("labels", "annotations")):
            self._volumes_stale.set()
        if is_terminating(pod):
            grace = pod["metadata"].get("deletionGracePeriodSeconds", self.state.grace)
            self.stop(grace or min(_FORCED_GRACE, self.state.grace), hooks=grace > 0)
        elif is_finished(pod):
            self.stop(self.state.grace)
        for container in self.containers:
            container.follow_image()
        self._set_deadline()
        self.state.changes.notify()

    def on_source_changed(self) -> None:
        """A ConfigMap, Secret, claim or account that the pod names has changed."""
        self._volumes_stale.set()
        self.state.changes.notify()

    def on_node_changed(self) -> None:
        if not self.state.node_up:
            self.kill()
        self.state.status_changed()

    def on_removed(self) -> None:
        self._removed = True
        self.stop(min(_FORCED_GRACE, self.state.grace), hooks=False)

    def stop(self, grace: float, *, hooks: bool = True, quietly: bool = False) -> None:
        self.state.stopping = True
        for run in self.runs:
            run.stop(grace, "" if quietly else f"Stopping container {run.container['name']}", hooks=hooks)
        self.state.changes.notify()

    def kill(self) -> None:
        for run in self.runs:
            run.sandbox.kill()

    def set_paused(self, paused: bool) -> None:
        self.state.paused = paused
        for run in self.runs:
            run.sandbox.set_paused(paused)

    async def until_dead(self) -> None:
        await self.state.changes.until(lambda: self.dead)

    async def live(self) -> None:
        state, storage = self.state, self.state.machine.storage
        await self._outlast_predecessor()
        try:
            if any(container.exit_code is None for container in self._mains) and await self._set_up():
                await self._run_containers()
        except Exception as error:  # one pod's trouble must not take the cluster down
            log.exception("running pod %s", state.pod["metadata"]["name"])
            self._failure = (
                "InternalError",
                f"covey failed to run the pod, and its log says more: {error!r}",
            )
            for run in self.runs:
                run.sandbox.kill()
                await run.sandbox.wait()
        self._be_dead()
        await remove(storage.pod_in_memory(self.uid))
        await state.changes.until(lambda: self._removed)
        await remove(storage.pod_on_disk(self.uid))
        self._inits.clear()  # they refer back to this, and the collector seldom visits old objects
        self.containers.clear()

    async def _outlast_predecessor(self) -> None:
        """At most one: not even a pod that is already stopping counts as dead before its predecessor."""
        if (predecessor := self._predecessor) and not predecessor.dead:
            self._explain("waiting for the processes of the previous pod of this name to end")
            await predecessor.until_dead()
            self._explain("")
        self._predecessor = None

    def _be_dead(self) -> None:
        state = self.state
        self.dead = state.stopping = True
        self._set_deadline()
        for container in self.containers:
            container.give_up()
        if state.network is not None:
            state.network.close()
            state.network = None
        state.machine.addresses.release(self.uid)
        state.status_changed()

    async def _set_up(self) -> bool:
        """False if the pod was stopped first."""
        state = self.state
        problems: list[str] = []
        while await state.changes.until(lambda: state.node_up or state.stopping) and not state.stopping:
            seen, before = state.changes.count, problems
            problems = await self._connect() or await self._sync_volumes()
            if problems or before:
                self._explain("; ".join(problems))
            if not problems:
                await state.changes.until(lambda: ip_of(state.pod) == state.ip or state.stopping)
                await state.machine.network_settled()
                return not state.stopping
            await state.changes.since(seen, _RETRY_SECONDS)
        return False

    async def _connect(self) -> list[str]:
        state = self.state
        try:
            if state.network is None:
                ip = state.machine.addresses.of(self.uid)
                state.volumes.write_system_files(state.machine.inputs(state.pod, ip))
                state.network, state.ip = await state.machine.router.attach(ip), ip
                state.status_changed()
        except (CoveyError, OSError) as error:
            message = f"Failed to create pod sandbox: {error}"
            state.record("FailedCreatePodSandBox", message, warning=True, once=True)
            return [message]
        return []

    async def _sync_volumes(self) -> list[str]:
        self._volumes_stale.clear()
        problems = await self.state.volumes.sync(self.state.inputs())
        for problem in problems:
            self.state.record("FailedMount", problem, warning=True, once=True)
        return problems

    async def _keep_volumes_fresh(self) -> None:
        state = self.state
        while True:
            left = state.volumes.renew_at - state.machine.context.now()
            # Capped, because timers stand still while a laptop sleeps and tokens do not.
            pause = None if left == math.inf else min(max(left, _RETRY_SECONDS), 300)
            timer = pause and asyncio.get_running_loop().call_later(pause, self._volumes_stale.set)
            try:
                await self._volumes_stale.wait()
            finally:
                if timer:
                    timer.cancel()
            await self._sync_volumes()

    async def _run_containers(self) -> None:
        state = self.state

        async def until(holds: Callable[[Container], bool], *containers: Container) -> None:
            await state.changes.until(lambda: state.stopping or all(map(holds, containers)))

        async with asyncio.TaskGroup() as group:
            refresher = group.create_task(self._keep_volumes_fresh())
            for container in self._inits:
                group.create_task(container.live())
                await until(lambda c: c.status["started"] or c.exit_code is not None, container)
                if container.exit_code:
                    break
            else:
                for container in self._mains:
                    group.create_task(container.live())
                    await until(lambda c: not c.holds_up_the_next, container)
                await until(lambda c: c.exit_code is not None, *self._mains)
            if not state.stopping:
                self.stop(state.grace)
            refresher.cancel()

    def _nothing_runs_after(self, index: int) -> bool:
        """When the pod stops, sidecars outlast the containers that started after them."""
        return not (self.state.stopping and any(c.run for c in self.containers[index + 1 :]))

    def _explain(self, message: str) -> None:
        for container in self.containers:
            if waiting := container.status["state"].get("waiting"):
                container.show_waiting(waiting["reason"], message)

    def _set_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        pod = self.state.pod
        seconds, began = pod["spec"].get("activeDeadlineSeconds"), dig(pod, "status", "startTime")
        if seconds and began and not self.state.stopping:
            left = parse_time(began) + seconds - self.state.machine.context.now()
            self._deadline = asyncio.get_running_loop().call_later(max(0, left), self._miss_deadline)

    def _miss_deadline(self) -> None:
        if not self.state.stopping:
            self._failure = _PAST_DEADLINE
            self.state.record(*_PAST_DEADLINE)
            self.stop(self.state.grace)
