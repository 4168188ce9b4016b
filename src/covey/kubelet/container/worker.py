"""Runs one container of a pod through all its restarts."""

import asyncio
import time
import uuid
from collections.abc import Callable
from functools import partial

from covey.api.objects import Obj, dig, name_of, uid_of
from covey.api.pods import all_containers, container_statuses, is_finished, is_sidecar
from covey.api.well_known import HOST_IMAGE
from covey.images.image import Image
from covey.kubelet.container import status as transition
from covey.kubelet.container.id_warnings import NO_SUBORDINATE_IDS
from covey.kubelet.container.image_pull import ensure_image
from covey.kubelet.container.image_rules import map_image
from covey.kubelet.container.instance import ContainerInstance
from covey.kubelet.container.logs import ContainerLog, retire_log
from covey.kubelet.container.start import ContainerStarter, writable_dirs
from covey.kubelet.directories import remove_directories
from covey.kubelet.pod.inputs import ConfigError
from covey.kubelet.pod.state import PodState
from covey.kubelet.pod.status import exit_code_of, should_restart
from covey.linux.sandbox.sandbox import RUNTIME_THREADS, SandboxError

_HELD = "HeldByFault"


class ContainerWorker:
    """Pulls the image, starts instances, applies the restart policy, and holds the ContainerStatus.

    Upstream makes these decisions in computePodActions and doBackOff.
    """

    def __init__(self, state: PodState, spec: Obj, *, init: bool, may_stop: Callable[[], bool]) -> None:
        self.name: str = spec["name"]
        self.sidecar = init and is_sidecar(spec)
        self.instance: ContainerInstance | None = None
        self._starting = False
        self._state = state
        self._record = partial(state.record, container=self.name)
        self._runs_to_completion = init and not self.sidecar
        self._may_stop = may_stop
        self._policy = state.pod["spec"].get("restartPolicy", "Always")
        self._ephemeral = spec in state.pod["spec"].get("ephemeralContainers", ())
        if self._ephemeral:
            self._policy = "Never"
        elif self.sidecar:
            self._policy = "Always"
        elif init and self._policy == "Always":
            self._policy = "OnFailure"
        self._logs = state.deps.dirs.pod_dir(uid_of(state.pod)) / "logs" / self.name
        self._live_log: tuple[int, ContainerLog] | None = None
        self._crashes = 0
        self._has_failed = False
        #: The settings, with their image rules, under which the latest start began.
        self._config = state.deps.config
        self.status = self._initial_status(spec)

    @property
    def spec(self) -> Obj:
        pod = self._state.pod
        return next(
            c
            for c in (*all_containers(pod), *pod["spec"].get("ephemeralContainers", ()))
            if c["name"] == self.name
        )

    @property
    def exit_code(self) -> int | None:
        """The exit code, or None while the container is running or may still start."""
        return exit_code_of(self.status)

    @property
    def is_alive(self) -> bool:
        """Whether it has a process, or is about to have one."""
        return self._starting or self.instance is not None

    @property
    def running_image(self) -> tuple[str, str] | None:
        """The reference and the ID of the cached image that it runs."""
        if self.instance is None or self.status["imageID"] == HOST_IMAGE:
            return None
        return map_image(self.instance.container["image"], self._config).reference, self.status["imageID"]

    @property
    def blocks_next_container(self) -> bool:
        """Containers start in order: each blocks the next until its postStart hook ends or it fails."""
        return not (
            self._has_failed
            or self.exit_code is not None
            or (self.instance and self.instance.past_post_start)
        )

    @property
    def _hold(self) -> str:
        """Why a fault keeps it from starting, or nothing. A pause lets a first run start, frozen."""
        state = self._state
        if state.must_be_dead(self.name):
            return "the pod has no power" if state.lost_power else "it stays dead until the fault ends"
        return "the pod is paused" if state.paused and self._live_log else ""

    def log(self, restart_count: int) -> ContainerLog:
        live = self._live_log
        return (
            live[1]
            if live and live[0] == restart_count
            else ContainerLog(self._logs / f"{restart_count}.log")
        )

    def set_waiting(self, reason: str, message: str = "") -> None:
        self._has_failed |= reason not in ("ContainerCreating", "PodInitializing")
        self._set_status(transition.waiting(self.status, reason, message))

    def cancel_restart(self) -> None:
        self._set_status(transition.restart_cancelled(self.status))

    def reset_after_power_loss(self) -> None:
        """In a new sandbox, init containers run again and nothing is in back-off."""
        if self.exit_code is None or (self._runs_to_completion and self.exit_code == 0):
            self.set_waiting(_HELD, self._hold)
        self._crashes, self._has_failed = 0, False

    def end_hold(self, reason: str) -> None:
        if dig(self.status, "state", "waiting", "reason") == _HELD:
            self.set_waiting(reason)

    def restart_if_image_changed(self) -> None:
        if self.instance and self._image_changed(self.instance.container):
            self.instance.stop(
                self._state.grace, f"Container {self.name} definition changed, will be restarted"
            )

    async def run(self) -> None:
        """Runs and restarts the container until it ends for good, or the pod stops and it has exited."""
        state = self._state
        while self.exit_code is None and not state.halted:
            spec, self._config = self.spec, state.deps.config
            image = await self._ensure_image(spec)
            if image is not None and await self._run_instance(spec, image):
                await self._back_off(spec)

    def _initial_status(self, spec: Obj) -> Obj:
        pod, now = self._state.pod, self._state.deps.context.now()
        statuses = (*container_statuses(pod), *dig(pod, "status", "ephemeralContainerStatuses", default=()))
        before = next((status for status in statuses if status["name"] == self.name), None)
        reason = "PodInitializing" if pod["spec"].get("initContainers") else "ContainerCreating"
        if is_finished(pod):
            return transition.resumed(spec, before, "Never", reason, now, rerun=False)
        return transition.resumed(spec, before, self._policy, reason, now, rerun=self._runs_to_completion)

    def _set_status(self, status: Obj) -> None:
        if status != self.status:
            self.status = status
            self._state.status_changed()

    def _set_probe_results(self, **results: bool) -> None:
        if not (self._runs_to_completion or self._ephemeral) and "running" in self.status["state"]:
            self._set_status({**self.status, **results})

    def _image_changed(self, spec: Obj) -> bool:
        return bool(spec["image"] != self.spec["image"])

    def _should_abort(self, spec: Obj) -> bool:
        return self._state.halted or self._image_changed(spec) or self._rules_changed(spec["image"])

    def _rules_changed(self, image: str) -> bool:
        config = self._state.deps.config
        return config is not self._config and map_image(image, config) != map_image(image, self._config)

    async def _ensure_image(self, spec: Obj) -> Image | None:
        """Returns the image, or None if the pod stops or the container's image changes first."""
        notifier = self._state.notifier
        pull = asyncio.create_task(ensure_image(self._state, spec, self.set_waiting))
        pull.add_done_callback(lambda _: notifier.notify())
        try:
            await notifier.wait_until(lambda: pull.done() or self._should_abort(spec))
            return pull.result() if pull.done() else None
        finally:
            pull.cancel()

    async def _run_instance(self, spec: Obj, image: Image) -> bool:
        """Starts an instance once it can, and waits for it to exit. Returns False if the start is aborted."""
        state, directories = self._state, writable_dirs(self._state.deps, self._state.pod, spec)
        while await state.notifier.wait_until(lambda: state.node_up or self._should_abort(spec)):
            await self._wait_while_held(spec)
            await remove_directories(*directories)
            seen = state.notifier.count
            try:
                async with state.deps.start_slots:
                    if self._should_abort(spec):
                        break
                    if not state.node_up or self._hold:
                        continue
                    gpus = state.gpus.get(self.name) if state.gpus else None
                    starter = ContainerStarter(state.deps, state.inputs(), state.volumes, spec, image, gpus)
                    self._starting = True
                    try:
                        await self._start(starter, spec, image)
                    finally:
                        self._starting = False
                        state.notifier.recheck()
            except ConfigError as error:
                self._record("Failed", f"Error: {error}", warning=True, once=True)
                self.set_waiting(error.reason, str(error))
                await state.notifier.wait_since(seen)
            else:
                await self._wait_for_exit(starter, image)
                return True
        return False

    async def _wait_while_held(self, spec: Obj) -> None:
        state = self._state
        while (hold := self._hold) and not self._should_abort(spec):
            self._crashes = 0
            self.set_waiting(_HELD, hold)
            await state.notifier.wait_until(lambda: self._hold != hold or self._should_abort(spec))
        if not self._hold:
            self.end_hold("ContainerCreating")

    async def _start(self, starter: ContainerStarter, spec: Obj, image: Image) -> None:
        state, restart_count = self._state, transition.next_restart_count(self.status)
        assert state.namespaces is not None
        log, failure = ContainerLog(self._logs / f"{restart_count}.log", live=True), None
        try:
            await RUNTIME_THREADS.run(self._logs.mkdir, parents=True, exist_ok=True)
            limits = await state.resources.prepare(self.name) if state.resources else None
            sandbox = await starter.start(state.namespaces, state.namespace_paths(spec), log.write, limits)
        except (SandboxError, OSError, ValueError) as error:  # ValueError: text that exec rejects
            failure = str(error)
            if state.resources and await state.resources.release(self.name):
                failure = "container init was OOM-killed (memory limit too low?)"
        self._live_log = restart_count, log
        if restart_count > 1:
            retire_log(state.deps.dirs, state.pod, self.name, restart_count - 2)
        now, container_id = state.deps.context.now(), f"covey://{uuid.uuid4().hex}"
        self._set_status(transition.running(self.status, container_id, spec["image"], image.id, now))
        if failure is not None:
            log.close()
            self._record("Failed", f"Error: cannot start container {self.name}: {failure}", warning=True)
            self._crashes += 1
            self._record_exit(
                transition.terminated(self.status, 128, now, reason="StartError", message=failure), spec
            )
            return
        self._record("Started", f"Started container {self.name}")
        self.instance = ContainerInstance(
            state, spec, sandbox, starter.stop_signal, self._set_probe_results, self._may_stop
        )
        state.sandboxes[self.name] = sandbox
        for reason, message in starter.id_warnings.items():
            self._record(reason, message, warning=True, once=True)
        # The pod may have been paused, stopped or updated while the sandbox was starting.
        sandbox.set_paused(state.paused)
        if state.stopping or not state.node_up or state.must_be_dead(self.name):
            sandbox.kill()
        self.restart_if_image_changed()

    async def _wait_for_exit(self, starter: ContainerStarter, image: Image) -> None:
        if (instance := self.instance) is None:
            return
        resources = self._state.resources
        code, reason = await (resources.wait(instance) if resources else instance.wait()), ""
        if resources and await resources.release(self.name, instance.sandbox.peak_rss):
            code, reason = 137, "OOMKilled"
        log = self.log(self.status["restartCount"])
        await log.close()
        message = await RUNTIME_THREADS.run(starter.termination_message)
        if (
            code
            and not message
            and instance.container.get("terminationMessagePolicy") == "FallbackToLogsOnError"
        ):
            message = (await RUNTIME_THREADS.run(log.last_lines, 80))[-2048:].decode(errors="replace")
        if self._state.lost_power:  # as containerd reports it after a reboot
            code, reason, message = 255, "Unknown", "the pod lost power"
        self.instance = None
        del self._state.sandboxes[self.name]
        if code and image.layers and not self._state.halted:
            self._warn_of_missing_ids()
        self._crashes = transition.crash_count_after(self._crashes, instance.age)
        now = self._state.deps.context.now()
        self._record_exit(
            transition.terminated(self.status, code, now, reason=reason, message=message), instance.container
        )

    def _record_exit(self, status: Obj, spec: Obj) -> None:
        """Records an exit in one step, so that a container that will restart never looks finished."""
        ended = status["state"]["terminated"]
        if self._config.host_change and ended["exitCode"] and not self._state.halted:
            self._warn_of_host_change(status)
        resources = self._state.resources
        if changed := self._image_changed(spec) or (resources and resources.needs_restart(self.name)):
            self._crashes = 0
        if self._state.stopping or not (changed or should_restart(self._policy, ended["exitCode"])):
            self._set_status({**status, "ready": self._runs_to_completion and ended["exitCode"] == 0})
            return
        self._has_failed = True
        if hold := self._hold:
            self._crashes = 0
            self._set_status(transition.waiting(status, _HELD, hold))
            return
        if not (delay := transition.back_off_seconds(self._crashes)):
            self._set_status(transition.waiting(status, "ContainerCreating"))
            return
        what = f"restarting failed container {self.name} in pod {name_of(self._state.pod)}"
        cause = f": {ended['message']}" if ended["reason"] == "StartError" else ""
        self._record("BackOff", f"Back-off {what}", warning=True)
        self._set_status(transition.waiting(status, "CrashLoopBackOff", f"back-off {delay}s {what}{cause}"))

    async def _back_off(self, spec: Obj) -> None:
        if self.exit_code is None:
            due = time.monotonic() + transition.back_off_seconds(self._crashes)
            await self._state.notifier.wait_until(lambda: self._should_abort(spec) or self._hold, lambda: due)

    def _warn_of_host_change(self, status: Obj) -> None:
        if status["imageID"] == HOST_IMAGE:
            self._record("HostChanged", self._config.host_change, warning=True, once=True)

    def _warn_of_missing_ids(self) -> None:
        if not self._state.deps.ids.has_subordinates:
            self._record("NoSubordinateIds", NO_SUBORDINATE_IDS, warning=True, once=True)
