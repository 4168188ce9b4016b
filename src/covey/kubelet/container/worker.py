"""One container of a pod, through all its restarts."""

import asyncio
import time
import uuid
from collections.abc import Callable
from functools import partial

from covey.api.objects import Obj, name_of, uid_of
from covey.api.pods import all_containers, container_statuses, is_finished, is_sidecar
from covey.images.store import Image
from covey.kubelet.container import status as transition
from covey.kubelet.container.image_pull import image_for
from covey.kubelet.container.instance import ContainerRun
from covey.kubelet.container.logs import Log
from covey.kubelet.container.start import Launch, scratch_directories
from covey.kubelet.directories import remove
from covey.kubelet.pod.inputs import NotRunnable
from covey.kubelet.pod.state import PodState
from covey.kubelet.pod.status import exit_code_of, restarts_after
from covey.linux.sandbox.sandbox import SandboxError

_NO_SUBORDINATE_IDS = (
    "this user has no subordinate ids (`covey doctor` says how to get them), so a container has one uid "
    "and one gid: chown, su and supplementary groups such as fsGroup do not work"
)


class Container:
    def __init__(self, state: PodState, spec: Obj, *, init: bool, may_stop: Callable[[], bool]) -> None:
        self.name: str = spec["name"]
        self.sidecar = init and is_sidecar(spec)
        self.run: ContainerRun | None = None
        self._state = state
        self._record = partial(state.record, container=self.name)
        self._runs_to_completion = init and not self.sidecar
        self._may_stop = may_stop
        self._policy = state.pod["spec"].get("restartPolicy", "Always")
        if self.sidecar:
            self._policy = "Always"
        elif init and self._policy == "Always":
            self._policy = "OnFailure"
        self._logs = state.machine.storage.pod_on_disk(uid_of(state.pod)) / "logs" / self.name
        self._live_log: tuple[int, Log] | None = None
        self._crashes = 0
        self._stumbled = False
        self.status = self._initial_status(spec)

    @property
    def spec(self) -> Obj:
        return next(c for c in all_containers(self._state.pod) if c["name"] == self.name)

    @property
    def exit_code(self) -> int | None:
        """Set once it has ended for good."""
        return exit_code_of(self.status)

    @property
    def holds_up_the_next(self) -> bool:
        """Containers start in order: each waits until the one before is past its postStart hook, or stuck."""
        return not (self._stumbled or self.exit_code is not None or (self.run and self.run.past_post_start))

    def log(self, run: int) -> Log:
        live = self._live_log
        return live[1] if live and live[0] == run else Log(self._logs / f"{run}.log")

    def show_waiting(self, reason: str, message: str = "") -> None:
        self._stumbled |= reason not in ("ContainerCreating", "PodInitializing")
        self._set(transition.waiting(self.status, reason, message))

    def give_up(self) -> None:
        self._set(transition.given_up(self.status))

    def follow_image(self) -> None:
        if self.run and self._is_outdated(self.run.container):
            self.run.stop(self._state.grace, f"Container {self.name} definition changed, will be restarted")

    async def live(self) -> None:
        """Until it has ended for good, or the pod is stopping and it is dead."""
        state = self._state
        while self.exit_code is None and not state.stopping:
            spec = self.spec
            image = await self._image(spec)
            if image is not None and await self._run_when_possible(spec, image):
                await self._back_off(spec)

    def _initial_status(self, spec: Obj) -> Obj:
        pod, now = self._state.pod, self._state.machine.context.now()
        before = next((status for status in container_statuses(pod) if status["name"] == self.name), None)
        reason = "PodInitializing" if pod["spec"].get("initContainers") else "ContainerCreating"
        if is_finished(pod):
            return transition.resumed(spec, before, "Never", reason, now, rerun=False)
        return transition.resumed(spec, before, self._policy, reason, now, rerun=self._runs_to_completion)

    def _set(self, status: Obj) -> None:
        if status != self.status:
            self.status = status
            self._state.status_changed()

    def _report(self, **health: bool) -> None:
        if not self._runs_to_completion and "running" in self.status["state"]:
            self._set({**self.status, **health})

    def _is_outdated(self, spec: Obj) -> bool:
        return bool(spec["image"] != self.spec["image"])

    def _is_unwanted(self, spec: Obj) -> bool:
        return self._state.stopping or self._is_outdated(spec)

    async def _image(self, spec: Obj) -> Image | None:
        changes = self._state.changes
        pull = asyncio.create_task(image_for(self._state, spec, self.show_waiting))
        pull.add_done_callback(lambda _: changes.notify())
        try:
            await changes.until(lambda: pull.done() or self._is_unwanted(spec))
            return pull.result() if pull.done() else None
        finally:
            pull.cancel()

    async def _run_when_possible(self, spec: Obj, image: Image) -> bool:
        """False if it was no longer wanted before it could start."""
        state, scratch = self._state, scratch_directories(self._state.machine, self._state.pod, spec)
        while await state.changes.until(lambda: state.node_up or self._is_unwanted(spec)):
            await remove(*scratch)
            seen = state.changes.count
            try:
                async with state.machine.starting:
                    if self._is_unwanted(spec):
                        break
                    if not state.node_up:
                        continue
                    launch = Launch(state.machine, state.inputs(), state.volumes, spec, image)
                    await self._start(launch, spec, image)
            except NotRunnable as error:
                self._record("Failed", f"Error: {error}", warning=True, once=True)
                self.show_waiting("CreateContainerConfigError", str(error))
                await state.changes.since(seen)
            else:
                await self._finish(launch, image)
                return True
        return False

    async def _start(self, launch: Launch, spec: Obj, image: Image) -> None:
        state, number = self._state, transition.next_run(self.status)
        assert state.network is not None
        log, failure = Log(self._logs / f"{number}.log", live=True), None
        try:
            self._logs.mkdir(parents=True, exist_ok=True)
            sandbox = await launch.start(state.network, log.write)
        except (SandboxError, OSError, ValueError) as error:  # the last for text that exec cannot take
            failure = str(error)
        self._live_log = number, log
        self.log(number - 2).remove()
        now, identity = state.machine.context.now(), f"covey://{uuid.uuid4().hex}"
        self._set(transition.running(self.status, identity, spec["image"], image.id, now))
        if failure is not None:
            log.close()
            self._record("Failed", f"Error: cannot start container {self.name}: {failure}", warning=True)
            self._crashes += 1
            self._end(
                transition.terminated(self.status, 128, now, reason="StartError", message=failure), spec
            )
            return
        self._record("Started", f"Started container {self.name}")
        self.run = ContainerRun(state, spec, sandbox, launch.stop_signal, self._report, self._may_stop)
        if launch.lost_groups:
            self._explain_missing_ids()
        # Whatever befell the pod while the sandbox was starting.
        sandbox.set_paused(state.paused)
        if state.stopping or not state.node_up:
            sandbox.kill()
        self.follow_image()

    async def _finish(self, launch: Launch, image: Image) -> None:
        if (run := self.run) is None:
            return
        code, log = await run.wait(), self.log(self.status["restartCount"])
        log.close()
        self.run = None
        message = launch.termination_message()
        if code and not message and run.container.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            message = log.last_lines(80)[-2048:].decode(errors="replace")
        if code and image.layers and not self._state.stopping:
            self._explain_missing_ids()
        self._crashes = transition.crashes_after(self._crashes, run.age)
        now = self._state.machine.context.now()
        self._end(transition.terminated(self.status, code, now, message=message), run.container)

    def _end(self, status: Obj, spec: Obj) -> None:
        """In one step, so that a container that will restart never looks finished."""
        ended = status["state"]["terminated"]
        if self._is_outdated(spec):
            self._crashes = 0
        if self._state.stopping or not (
            self._is_outdated(spec) or restarts_after(self._policy, ended["exitCode"])
        ):
            self._set({**status, "ready": self._runs_to_completion and ended["exitCode"] == 0})
            return
        self._stumbled = True
        if not (delay := transition.restart_delay(self._crashes)):
            self._set(transition.waiting(status, "ContainerCreating"))
            return
        what = f"restarting failed container {self.name} in pod {name_of(self._state.pod)}"
        cause = f": {ended['message']}" if ended["reason"] == "StartError" else ""
        self._record("BackOff", f"Back-off {what}", warning=True)
        self._set(transition.waiting(status, "CrashLoopBackOff", f"back-off {delay}s {what}{cause}"))

    async def _back_off(self, spec: Obj) -> None:
        if self.exit_code is None:
            due = time.monotonic() + transition.restart_delay(self._crashes)
            await self._state.changes.until(lambda: self._is_unwanted(spec), lambda: due)

    def _explain_missing_ids(self) -> None:
        if not self._state.machine.ids.has_subordinates:
            self._record("NoSubordinateIds", _NO_SUBORDINATE_IDS, warning=True, once=True)
