"""Supervises one running instance of a container: its lifecycle hooks, probes and graceful termination."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from covey.api.objects import Obj, dig
from covey.kubelet.pod.state import PodState
from covey.kubelet.probes.errors import ProbeError
from covey.kubelet.probes.handlers import HandlerRunner
from covey.kubelet.probes.timing import (
    ProbeKind,
    ProbeState,
    is_retrying_early,
    probe_schedule,
    should_report_failure,
    state_after_probe,
)
from covey.linux.sandbox.sandbox import Sandbox

#: The time between SIGTERM and SIGKILL when the preStop hook has used up the grace period, as upstream.
_MINIMUM_GRACE_SECONDS = 2


class ContainerInstance:
    """Does the work of upstream's probe workers and killContainer. Each restart makes a new instance.

    `probes.timing` decides when each probe runs and what its results mean.
    """

    def __init__(
        self,
        state: PodState,
        container: Obj,
        sandbox: Sandbox,
        stop_signal: int,
        set_probe_results: Callable[..., None],
        may_stop: Callable[[], bool],
    ) -> None:
        """`set_probe_results` takes `started` and `ready`. The stop signal waits for `may_stop`."""
        self.sandbox = sandbox
        self.container = container
        self.past_post_start = False
        #: Whether it was killed because its grace period ran out.
        self.outlasted_grace = False
        self._state = state
        self._name = container["name"]
        self._record = partial(state.record, container=self._name)
        self._stop_signal = stop_signal
        self._set_probe_results = set_probe_results
        self._may_stop = may_stop
        self._runner = HandlerRunner(container, sandbox, state.deps.router.thread, state.ip)
        self._started_at = time.monotonic()
        self._kill_at = math.inf
        self._run_pre_stop = True
        self._quiet = True

    @property
    def age(self) -> float:
        return time.monotonic() - self._started_at

    def stop(self, grace: float, message: str, *, hooks: bool = True) -> None:
        """Begins graceful termination. A later call can shorten the grace period, but not extend it."""
        if self._kill_at == math.inf and message:
            self._record("Killing", message)
            self._quiet = False
        self._kill_at = min(self._kill_at, time.monotonic() + grace)
        self._run_pre_stop &= hooks
        self._state.notifier.notify()

    async def wait(self) -> int:
        """Runs the hooks and probes until the container exits, and returns its exit code."""
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._run_post_start_and_probes()),
                group.create_task(self._terminate_when_stopped()),
            ]
            code = await self.sandbox.wait()
            for task in tasks:
                task.cancel()
        return code

    async def _run_post_start_and_probes(self) -> None:
        if not await self._run_hook("postStart"):
            return self.stop(self._state.grace, "FailedPostStartHook")
        self.past_post_start = True
        self._state.notifier.notify()
        if "startupProbe" in self.container and not await self._probe_until("startup", True, False):
            return self._kill_for_failed_probe("startup")
        self._set_probe_results(started=True, ready="readinessProbe" not in self.container)
        async with asyncio.TaskGroup() as group:
            if "readinessProbe" in self.container:
                group.create_task(self._probe_until("readiness"))
            if "livenessProbe" in self.container:
                await self._probe_until("liveness", False)
                self._kill_for_failed_probe("liveness")
        return None

    async def _probe_until(self, kind: ProbeKind, *results: bool) -> bool:
        """Probes until the outcome is one of `results`. Only readiness is probed during termination."""
        config = self._state.deps.config
        schedule = probe_schedule(self.container, kind, fast=config.fast_probes and not config.strict)
        if config.strict:
            schedule = replace(schedule, early_retries_until=0)
        probe_state = ProbeState(schedule.first_at)
        while probe_state.passing not in results:
            await asyncio.sleep(probe_state.next_at - self.age)
            if kind != "readiness" and self._kill_at != math.inf:
                return False
            at = max(self.age, probe_state.next_at)
            try:
                problem = await self._runner.probe(self.container[f"{kind}Probe"])
            except ProbeError as error:
                if should_report_failure(schedule, probe_state, at):
                    message = f"{kind.title()} probe errored and resulted in unknown state: {error}"
                    self._record("Unhealthy", message, warning=True, once=True)
                next_at = state_after_probe(schedule, probe_state, passed=False, at=at).next_at
                probe_state = replace(probe_state, next_at=next_at)
                continue
            if problem is not None and should_report_failure(schedule, probe_state, at):
                message = f"{kind.title()} probe failed: {problem}"
                self._record(
                    "Unhealthy", message, warning=True, once=is_retrying_early(schedule, probe_state, at)
                )
            probe_state = state_after_probe(schedule, probe_state, passed=problem is None, at=at)
            if kind == "readiness":
                self._set_probe_results(ready=bool(probe_state.passing))
        return bool(probe_state.passing)

    def _kill_for_failed_probe(self, kind: ProbeKind) -> None:
        if self._kill_at == math.inf:
            grace = self.container[f"{kind}Probe"].get("terminationGracePeriodSeconds", self._state.grace)
            self.stop(grace, f"Container {self._name} failed {kind} probe, will be restarted")

    async def _run_hook(self, name: str) -> bool:
        hook = dig(self.container, "lifecycle", name)
        if hook and "tcpSocket" in hook:
            problem: str | None = "a hook cannot be a tcpSocket"
        else:
            problem = await self._runner.hook(hook) if hook else None
        if problem is not None:
            title = name[0].upper() + name[1:]
            message = f"{title} hook of container {self._name} failed: {problem}"
            self._record(f"Failed{title}Hook", message, warning=True)
        return problem is None

    async def _terminate_when_stopped(self) -> None:
        """After `stop`, runs the preStop hook, sends the stop signal, and kills at the deadline."""
        notifier = self._state.notifier
        await notifier.wait_until(lambda: self._kill_at != math.inf)
        if self._kill_at > time.monotonic():
            if not (
                await self._pre_stop() and await notifier.wait_until(self._may_stop, lambda: self._kill_at)
            ):
                self._kill_at = time.monotonic() + _MINIMUM_GRACE_SECONDS
            await self._send_stop_signal()
            await notifier.wait_until(lambda: False, lambda: self._kill_at)
        self.outlasted_grace = True
        self.sandbox.kill()

    async def _send_stop_signal(self) -> None:
        ignored = await self.sandbox.ignores(self._stop_signal)
        if ignored and not self._quiet:
            message = (
                f"Container {self._name} is PID 1 and has no handler for signal {self._stop_signal}, so "
                "Kubernetes waits out the grace period, then kills it: handle it, or use an init like tini"
            )
            self._record("StopSignalIgnored", message, warning=True, once=True)
        if ignored and not self._state.deps.config.strict:
            self.sandbox.kill_as(self._stop_signal)
        else:
            self.sandbox.signal(self._stop_signal)

    async def _pre_stop(self) -> bool:
        """Runs the preStop hook. Returns False if the grace period runs out first."""
        if not (self._run_pre_stop and dig(self.container, "lifecycle", "preStop")):
            return True
        hook = asyncio.create_task(self._run_hook("preStop"))
        hook.add_done_callback(lambda _: self._state.notifier.notify())
        try:
            return await self._state.notifier.wait_until(hook.done, lambda: self._kill_at)
        finally:
            hook.cancel()
