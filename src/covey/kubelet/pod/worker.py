"""Runs one pod, from when it is bound to a node until its files are removed."""

import asyncio
import logging
import math
from collections.abc import Callable
from functools import partial

from covey.api.errors import CoveyError
from covey.api.objects import Obj, dig, is_terminating, parse_time, uid_of
from covey.api.pod_resources import asks_for_gpus
from covey.api.pods import ip_of, is_finished
from covey.kubelet.container.instance import ContainerInstance
from covey.kubelet.container.logs import archive_logs
from covey.kubelet.container.worker import ContainerWorker
from covey.kubelet.dependencies import KubeletDependencies
from covey.kubelet.directories import remove_directories
from covey.kubelet.pod.pause import launch_pause
from covey.kubelet.pod.state import PodState
from covey.kubelet.pod.status import RuntimePodStatus
from covey.kubelet.pod.sysctls import rejection, sysctl_files
from covey.kubelet.pod_descriptors import POD_DESCRIPTORS
from covey.linux.sandbox.pod_namespaces import PodNamespaces
from covey.linux.sandbox.sandbox import RUNTIME_THREADS, SandboxError

log = logging.getLogger(__name__)

#: The grace period of a force-deleted pod, as upstream.
_FORCED_GRACE_SECONDS = 2
_RETRY_SECONDS = 5
#: Nothing tells when another cluster lets go of a GPU.
_GPU_RETRY_SECONDS = 1
_EVICTION_GRACE_SECONDS = 1
_DEADLINE_EXCEEDED = ("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")


class PodWorker:
    """Sets up a pod's network and volumes, runs its containers in order, and cleans up after it.

    It is the counterpart of upstream's pod worker, with SyncPod, SyncTerminatingPod and SyncTerminatedPod.
    `predecessor` is the worker of the previous pod of the same name, and `publish` queues a status update.
    """

    def __init__(
        self,
        deps: KubeletDependencies,
        pod: Obj,
        predecessor: "PodWorker | None",
        publish: Callable[[], None],
    ):
        self.state = state = PodState(deps, pod, publish)
        self.uid = uid_of(pod)
        #: True once every process of this pod, and of earlier pods of its name, has ended and none can start.
        self.terminated = False
        self._predecessor = predecessor
        self._init_containers = [
            ContainerWorker(state, spec, init=True, may_stop=partial(self._is_turn_to_stop, index))
            for index, spec in enumerate(pod["spec"].get("initContainers", ()))
        ]
        self._app_containers = [
            ContainerWorker(state, s, init=False, may_stop=lambda: True) for s in pod["spec"]["containers"]
        ]
        self.containers = [*self._init_containers, *self._app_containers]
        self._volumes_need_sync = asyncio.Event()
        self._deadline: asyncio.TimerHandle | None = None
        self._failure: tuple[str, str] | None = None
        self._removed = False
        self._asks_for_gpus = asks_for_gpus(pod["spec"])
        #: Runs the containers, once the pod is set up.
        self._group: asyncio.TaskGroup | None = None
        if not is_finished(pod) and (rejected := rejection(pod)):
            self._failure, state.stopping = rejected, True
            state.record(*rejected, warning=True)
        self.update(pod)

    @property
    def instances(self) -> list[ContainerInstance]:
        return [container.instance for container in self.containers if container.instance]

    def runtime_status(self) -> RuntimePodStatus:
        statuses = {container.name: container.status for container in self.containers}
        has_sandbox, failure = self.state.network is not None, self._failure if self.terminated else None
        resizing = {}
        if resources := self.state.resources:
            statuses = {name: status | resources.status_fields(name) for name, status in statuses.items()}
            resizing = resources.conditions()
        return RuntimePodStatus(self.state.ip, statuses, has_sandbox, self.terminated, failure, resizing)

    def update(self, pod: Obj) -> None:
        """Takes in a new version of the pod from the API."""
        before, self.state.pod = self.state.pod["metadata"], pod
        if any(
            before.get(field) != pod["metadata"].get(field)
            for field in ("labels", "annotations", "generation")
        ):
            self._volumes_need_sync.set()
        if self.state.resources:
            self.state.resources.allocate()
        if is_terminating(pod):
            grace = pod["metadata"].get("deletionGracePeriodSeconds", self.state.grace)
            self.stop(grace or min(_FORCED_GRACE_SECONDS, self.state.grace), hooks=grace > 0)
        elif is_finished(pod):
            self.stop(self.state.grace)
        self._add_ephemeral_containers()
        for container in self.containers:
            container.restart_if_image_changed()
        self._schedule_active_deadline()
        self.state.notifier.notify()

    def on_reference_changed(self) -> None:
        """Reacts to a change in a ConfigMap, Secret, PVC or ServiceAccount that the pod refers to."""
        self._volumes_need_sync.set()
        self.state.notifier.notify()

    def on_node_changed(self) -> None:
        if not self.state.node_up:
            self.kill()
        self.state.status_changed()

    def on_removed(self) -> None:
        """Stops the pod without hooks, because it is gone from the API."""
        self._removed = True
        self.stop(min(_FORCED_GRACE_SECONDS, self.state.grace), hooks=False)

    def stop(self, grace: float, *, hooks: bool = True, quietly: bool = False) -> None:
        """Begins graceful termination. `hooks` runs preStop hooks, and `quietly` omits the Killing events."""
        self.state.stopping = True
        for instance in self.instances:
            instance.stop(
                grace, "" if quietly else f"Stopping container {instance.container['name']}", hooks=hooks
            )
        self.state.notifier.notify()

    def kill(self, container: str = "") -> bool:
        """Kills one container, or all. Returns whether any was running."""
        instances = [each for each in self.instances if container in ("", each.container["name"])]
        for instance in instances:
            instance.sandbox.kill()
        return bool(instances)

    def set_paused(self, paused: bool) -> None:
        self.state.paused = paused
        for instance in self.instances:
            instance.sandbox.set_paused(paused)
        self.state.notifier.notify()

    async def wait_terminated(self) -> None:
        await self.state.notifier.wait_until(lambda: self.terminated)

    async def run(self) -> None:
        """Runs the pod, and returns once it has terminated, is gone from the API and has no files left."""
        state, dirs = self.state, self.state.deps.dirs
        await self._wait_for_predecessor()
        try:
            while any(container.exit_code is None for container in self._app_containers):
                if await self._set_up():
                    await self._run_containers()
                if state.stopping or not state.lost_power:
                    break
                await self._reset_after_power_loss()
        except Exception as error:  # an error in one pod must not take the cluster down
            log.exception("running pod %s", state.pod["metadata"]["name"])
            self._failure = (
                "InternalError",
                f"covey failed to run the pod, and its log says more: {error!r}",
            )
            for instance in self.instances:
                instance.sandbox.kill()
                await instance.sandbox.wait()
        await self._stop_sandbox()
        self._mark_terminated()
        if state.resources:
            await state.resources.close()
        await remove_directories(dirs.pod_tmpfs_dir(self.uid))
        await state.notifier.wait_until(lambda: self._removed)
        await archive_logs(dirs, state.pod)
        await remove_directories(dirs.pod_dir(self.uid))
        self._init_containers.clear()  # breaks a cycle that the garbage collector would be slow to free
        self.containers.clear()

    async def _wait_for_predecessor(self) -> None:
        """Waits until the previous pod of this name has terminated, so that at most one runs at a time.

        A pod that is already stopping waits too, because its own successor waits only for it.
        """
        if (predecessor := self._predecessor) and not predecessor.terminated:
            self._set_waiting_message("waiting for the processes of the previous pod of this name to end")
            await predecessor.wait_terminated()
            self._set_waiting_message("")
        self._predecessor = None

    async def _stop_sandbox(self) -> None:
        state = self.state
        if state.pause is not None:
            state.pause.kill()
            await state.pause.wait()
            state.pause = None
        if state.deps.claim_filesystems:
            await state.deps.claim_filesystems.release(self.uid)
        if state.namespaces is not None:
            state.namespaces.close()
            state.namespaces = None
        if state.network is not None:
            state.network.close()
            state.network = None

    async def _reset_after_power_loss(self) -> None:
        """The pod keeps its address and its files on disk, and gets a new sandbox when the power is back."""
        state = self.state
        for container in self.containers:
            container.reset_after_power_loss()
        if state.network:  # it may have been made while the power was being cut
            await state.deps.router.unplug(state.ip)
        await self._stop_sandbox()
        await state.clear_memory_volumes()
        state.status_changed()
        await state.notifier.wait_until(lambda: state.stopping or not state.powered_off)
        state.lost_power = False
        for container in self.containers:
            container.end_hold("PodInitializing" if self._init_containers else "ContainerCreating")

    def _mark_terminated(self) -> None:
        state = self.state
        self.terminated = state.stopping = True
        self._schedule_active_deadline()
        for container in self.containers:
            container.cancel_restart()
        state.deps.ipam.release(self.uid)
        POD_DESCRIPTORS.release(self.uid)
        if self._asks_for_gpus:
            state.deps.gpus.release(self.uid)
        state.status_changed()

    async def _set_up(self) -> bool:
        """Sets up GPUs, network and volumes, retrying on failure. Returns False if the pod halts first."""
        state = self.state
        problems: list[str] = []
        while await state.notifier.wait_until(lambda: state.node_up or state.halted) and not state.halted:
            seen, before = state.notifier.count, problems
            no_gpus = await self._allocate_gpus()
            problems = no_gpus or await self._set_up_network() or await self._sync_volumes()
            problems = problems or await self._wait_for_network()
            if problems or before:
                self._set_waiting_message("; ".join(problems))
            if not problems:
                return not state.halted
            await state.notifier.wait_since(seen, _GPU_RETRY_SECONDS if no_gpus else _RETRY_SECONDS)
        return False

    async def _allocate_gpus(self) -> list[str]:
        """Returns the error messages."""
        state = self.state
        if self._asks_for_gpus and state.gpus is None:
            try:
                state.gpus = await state.deps.gpus.allocate(state.pod, state.notifier.notify)
            except CoveyError as error:
                state.record("FailedAllocateGPU", str(error), warning=True, once=True)
                return [str(error)]
        return []

    async def _set_up_network(self) -> list[str]:
        """Gives the pod its IP and namespaces, like RunPodSandbox. Returns the error messages."""
        state = self.state
        try:
            POD_DESCRIPTORS.reserve(state.pod)
            if state.network is None:
                ip = state.deps.ipam.allocate(self.uid)
                await RUNTIME_THREADS.run(state.volumes.write_etc_files, state.deps.inputs(state.pod, ip))
                state.network, state.ip = await state.deps.router.attach(ip), ip
                state.status_changed()
            if state.namespaces is None:
                sysctls = sysctl_files(state.pod, state.deps.ids.gids)
                state.namespaces = await RUNTIME_THREADS.run(PodNamespaces, state.network.fileno(), sysctls)
            if state.pod["spec"].get("shareProcessNamespace") and state.pause is None:
                bundle = state.deps.dirs.pod_tmpfs_dir(self.uid) / "pause"
                state.pause = await RUNTIME_THREADS.run(launch_pause, state.deps, state.namespaces, bundle)
                state.pause.connect(lambda *_: asyncio.ensure_future(asyncio.sleep(0)))
            if state.resources:
                await state.resources.set_up()
        except (CoveyError, OSError, SandboxError) as error:
            message = f"Failed to create pod sandbox: {error}"
            state.record("FailedCreatePodSandBox", message, warning=True, once=True)
            return [message]
        return []

    async def _wait_for_network(self) -> list[str]:
        """Waits until DNS, the proxy and any fault know the pod's IP. Returns the error messages."""
        state = self.state
        await state.notifier.wait_until(lambda: ip_of(state.pod) == state.ip or state.halted)
        try:
            await state.deps.network_settled()
        except CoveyError as error:
            message = f"network is not ready: {error}"
            state.record("NetworkNotReady", message, warning=True, once=True)
            return [message]
        return []

    async def _sync_volumes(self) -> list[str]:
        self._volumes_need_sync.clear()
        problems = await self.state.volumes.sync(self.state.inputs())
        for problem in problems:
            self.state.record("FailedMount", problem, warning=True, once=True)
        return problems

    async def _refresh_volumes(self) -> None:
        """Rewrites projected volumes whenever their sources change or a token is due for renewal."""
        state = self.state
        while True:
            left = state.volumes.renew_at - state.deps.context.now()
            # The wait is capped because timers stop while the host is suspended, but tokens still expire.
            pause = None if left == math.inf else min(max(left, _RETRY_SECONDS), 300)
            timer = pause and asyncio.get_running_loop().call_later(pause, self._volumes_need_sync.set)
            try:
                await self._volumes_need_sync.wait()
            finally:
                if timer:
                    timer.cancel()
            await self._sync_volumes()

    async def _run_containers(self) -> None:
        """Runs the init containers one by one, then the app containers, until all have ended."""
        state = self.state

        async def until(condition: Callable[[ContainerWorker], bool], *containers: ContainerWorker) -> None:
            await state.notifier.wait_until(lambda: state.halted or all(map(condition, containers)))

        async with asyncio.TaskGroup() as group:
            background = [group.create_task(self._refresh_volumes())]
            if state.resources:
                background.append(group.create_task(state.resources.run(self._evict)))
            self._group = group
            for container in self.containers[len(self._init_containers) + len(self._app_containers) :]:
                group.create_task(container.run())
            for container in self._init_containers:
                group.create_task(container.run())
                await until(lambda c: c.status["started"] or c.exit_code is not None, container)
                if container.exit_code:
                    break
            else:
                for container in self._app_containers:
                    group.create_task(container.run())
                    await until(lambda c: not c.blocks_next_container, container)
                await until(lambda c: c.exit_code is not None, *self._app_containers)
            self._group = None
            if not state.halted:
                self.stop(state.grace)
            for task in background:
                task.cancel()

    def _evict(self, message: str) -> None:
        if not self.state.stopping:
            self._failure = "Evicted", message
            self.state.record(*self._failure, warning=True)
            self.stop(min(_EVICTION_GRACE_SECONDS, self.state.grace))

    def _add_ephemeral_containers(self) -> None:
        known = {container.name for container in self.containers}
        for spec in self.state.pod["spec"].get("ephemeralContainers", ()):
            if spec["name"] not in known:
                container = ContainerWorker(self.state, spec, init=False, may_stop=lambda: True)
                self.containers.append(container)
                if self._group and not self.state.halted:
                    self._group.create_task(container.run())

    def _is_turn_to_stop(self, index: int) -> bool:
        """Whether this init container may be stopped. Sidecars stop after the containers that follow them."""
        return not (self.state.stopping and any(c.instance for c in self.containers[index + 1 :]))

    def _set_waiting_message(self, message: str) -> None:
        for container in self.containers:
            if waiting := container.status["state"].get("waiting"):
                container.set_waiting(waiting["reason"], message)

    def _schedule_active_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        pod = self.state.pod
        seconds, started_at = pod["spec"].get("activeDeadlineSeconds"), dig(pod, "status", "startTime")
        if seconds and started_at and not self.state.stopping:
            left = parse_time(started_at) + seconds - self.state.deps.context.now()
            self._deadline = asyncio.get_running_loop().call_later(max(0, left), self._on_active_deadline)

    def _on_active_deadline(self) -> None:
        if not self.state.stopping:
            self._failure = _DEADLINE_EXCEEDED
            self.state.record(*_DEADLINE_EXCEEDED)
            self.stop(self.state.grace)
