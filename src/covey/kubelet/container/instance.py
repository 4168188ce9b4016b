"""One run of a container, from its start to its last process's end: hooks, probes and termination."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from covey.api.objects import Obj, dig
from covey.kubelet.pod.state import PodState
from covey.kubelet.probes.handlers import Handlers
from covey.kubelet.probes.timing import (
    ProbeKind,
    Tally,
    after_probe,
    is_eager,
    is_worth_reporting,
    schedule_of,
)
from covey.linux.sandbox.sandbox import Sandbox

#: What a container still gets between SIGTERM and SIGKILL when its preStop hook used up the grace period.
_AFTER_OVERRUN = 2


class ContainerRun:
    def __init__(
        self,
        state: PodState,
        container: Obj,
        sandbox: Sandbox,
        stop_signal: int,
        report: Callable[..., None],
        may_stop: Callable[[], bool],
    ) -> None:
        """`report` takes `started` and `ready`. `may_stop` says when it is this container's turn."""
        self.sandbox = sandbox
        self.container = container
        self.past_post_start = False
        self._state = state
        self._name = container["name"]
        self._record = partial(state.record, container=self._name)
        self._stop_signal = stop_signal
        self._report = report
        self._may_stop = may_stop
        self._handlers = Handlers(container, sandbox, state.machine.router.thread, state.ip)
        self._began = time.monotonic()
        self._kill_at = math.inf
        self._run_pre_stop = True

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    def stop(self, grace: float, why: str, *, hooks: bool = True) -> None:
        """A later call can only bring the end closer."""
        if self._kill_at == math.inf and why:
            self._record("Killing", why)
        self._kill_at = min(self._kill_at, time.monotonic() + grace)
        self._run_pre_stop &= hooks
        self._state.changes.notify()

    async def wait(self) -> int:
        async with asyncio.TaskGroup() as group:
            helpers = [group.create_task(self._attend()), group.create_task(self._stop_when_asked())]
            code = await self.sandbox.wait()
            for helper in helpers:
                helper.cancel()
        return code

    async def _attend(self) -> None:
        if not await self._hook("postStart"):
            return self.stop(self._state.grace, "FailedPostStartHook")
        self.past_post_start = True
        self._state.changes.notify()
        if "startupProbe" in self.container and not await self._probe_until("startup", True, False):
            return self._fail("startup")
        self._report(started=True, ready="readinessProbe" not in self.container)
        async with asyncio.TaskGroup() as group:
            if "readinessProbe" in self.container:
                group.create_task(self._probe_until("readiness"))
            if "livenessProbe" in self.container:
                await self._probe_until("liveness", False)
                self._fail("liveness")
        return None

    async def _probe_until(self, kind: ProbeKind, *verdicts: bool) -> bool:
        """Probe until the verdict is one of `verdicts`. Only readiness is probed during termination."""
        schedule = schedule_of(self.container, kind, fast=self._state.machine.config.fast_probes)
        tally = Tally(schedule.first_at)
        while tally.passing not in verdicts:
            await asyncio.sleep(tally.next_at - self.age)
            if kind != "readiness" and self._kill_at != math.inf:
                return False
            at = max(self.age, tally.next_at)
            problem = await self._handlers.probe(self.container[f"{kind}Probe"])
            if problem is not None and is_worth_reporting(schedule, tally, at):
                message = f"{kind.title()} probe failed: {problem}"
                self._record("Unhealthy", message, warning=True, once=is_eager(schedule, tally, at))
            tally = after_probe(schedule, tally, passed=problem is None, at=at)
            if kind == "readiness":
                self._report(ready=bool(tally.passing))
        return bool(tally.passing)

    def _fail(self, kind: ProbeKind) -> None:
        if self._kill_at == math.inf:
            grace = self.container[f"{kind}Probe"].get("terminationGracePeriodSeconds", self._state.grace)
            self.stop(grace, f"Container {self._name} failed {kind} probe, will be restarted")

    async def _hook(self, name: str) -> bool:
        hook = dig(self.container, "lifecycle", name)
        problem = await self._handlers.hook(hook) if hook else None
        if problem is not None:
            title = name[0].upper() + name[1:]
            message = f"{title} hook of container {self._name} failed: {problem}"
            self._record(f"Failed{title}Hook", message, warning=True)
        return problem is None

    async def _stop_when_asked(self) -> None:
        changes = self._state.changes
        await changes.until(lambda: self._kill_at != math.inf)
        if self._kill_at > time.monotonic():
            if not (await self._pre_stop() and await changes.until(self._may_stop, lambda: self._kill_at)):
                self._kill_at = time.monotonic() + _AFTER_OVERRUN
            await self.sandbox.signal(self._stop_signal)
            await changes.until(lambda: False, lambda: self._kill_at)
        self.sandbox.kill()

    async def _pre_stop(self) -> bool:
        """False if the grace period ran out first."""
        if not (self._run_pre_stop and dig(self.container, "lifecycle", "preStop")):
            return True
        hook = asyncio.create_task(self._hook("preStop"))
        hook.add_done_callback(lambda _: self._state.changes.notify())
        try:
            return await self._state.changes.until(hook.done, lambda: self._kill_at)
        finally:
            hook.cancel()
