"""Runs one container's processes under crun."""

import asyncio
import os
import signal
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

from covey.linux.process import Process
from covey.linux.sandbox.crun import Crun, Launched, Placer, SandboxError
from covey.linux.sandbox.executable import why_not_runnable
from covey.linux.sandbox.leftovers import Leftovers
from covey.linux.sandbox.oci import ContainerSpec, Filesystem, container_config, process_config
from covey.linux.sandbox.pid1_signals import pid1_would_ignore
from covey.linux.sandbox.rootfs import Bind, RootFs
from covey.linux.sandbox.stdio import LogWriter, Stdio
from covey.linux.syscalls import pidfd_send_signal
from covey.linux.threads import ThreadPool

__all__ = ["RUNTIME_THREADS", "Command", "NotRunnableError", "Sandbox", "SandboxError"]

#: Containers are set up on these, which mostly wait for crun.
RUNTIME_THREADS = ThreadPool("runtime", 64)
_EXEC_THREADS = ThreadPool("exec", 64)


class NotRunnableError(SandboxError):
    """The command is missing, or is no program."""


class Command:
    """A process that crun has started in a container."""

    def __init__(self, launched: Launched) -> None:
        self.pid = launched.pid
        self.streams = launched.streams
        self.monitor = Process(launched.monitor)
        self._pidfd = launched.pidfd

    async def wait(self) -> int:
        """Returns the exit code, which is 128 plus the number of a signal that ended it."""
        code = await self.monitor.wait()
        if (pidfd := self._pidfd) is not None:
            self.signal(signal.SIGKILL)  # in case something killed crun instead
            self._pidfd = None
            try:
                await readable(pidfd)
            finally:
                os.close(pidfd)
        return code if code >= 0 else 128 - code

    def signal(self, number: int) -> None:
        if self._pidfd is not None:
            with suppress(ProcessLookupError):
                pidfd_send_signal(self._pidfd, number)

    def signal_group(self, number: int) -> None:
        """Signals its process group, which crun is not in."""
        if self.monitor.returncode is None:
            signal_group_of(self.pid, number)


class Sandbox:
    """One container, like a containerd task. It is not the CRI's pod sandbox, which is `PodNamespaces`.

    Call `launch` on a thread, and then `connect` on the event loop.
    """

    stdio: Stdio
    _launched: Launched
    _command: Command

    def __init__(self, crun: Crun, spec: ContainerSpec, place: Placer | None = None) -> None:
        """`place` is called before the container's command, and before each that `exec` adds."""
        self.id = uuid.uuid4().hex
        self.paused = False
        self._crun = crun
        self._spec = spec
        self._place = place
        self._resources = ExitStack()
        self._root = ""
        self._leftovers: Leftovers | None = None
        self._killed_for: int | None = None

    @property
    def pid(self) -> int:
        """The pid of the container's command."""
        return self._launched.pid

    @property
    def peak_rss(self) -> int:
        return self._command.monitor.peak_rss

    @property
    def _shares_pids(self) -> bool:
        return "pid" in self._spec.namespaces

    def launch(
        self, bundle: Path, filesystem: Filesystem, command: Sequence[str], *, stdin: bool, tty: bool
    ) -> None:
        """Blocks until the command is running or has run. After an error, no process is left."""
        config = container_config(self._spec, filesystem, command, self._crun.host, terminal=tty)
        with ExitStack() as unless_launched:
            if self._shares_pids:
                self._leftovers = Leftovers(filesystem.root, unless_launched.enter_context(self._resources))
            self._launched = self._crun.run(self.id, bundle, config, stdin=stdin, place=self._place)
            unless_launched.pop_all()
        if self._leftovers:
            self._leftovers.started(self.pid)
        with suppress(OSError):  # it has ended already
            descriptor = os.open(f"/proc/{self.pid}/root", os.O_PATH | os.O_CLOEXEC)
            self._resources.callback(os.close, descriptor)
            self._root = f"/proc/{os.getpid()}/fd/{descriptor}/."

    def connect(self, on_output: LogWriter) -> None:
        self._command = Command(self._launched)
        self.stdio = Stdio(self._command.streams, on_output)
        self._resources.callback(self.stdio.close)

    async def wait(self) -> int:
        """Returns the exit code once every process has ended and all output is delivered. Call it once."""
        # The kernel lets a PID namespace's first process end only after all the others.
        code = await self._command.wait()
        self._root = ""
        if self._leftovers:
            await RUNTIME_THREADS.run(self._leftovers.kill)
        self._resources.close()
        return 128 + self._killed_for if self._killed_for and code == 128 + signal.SIGKILL else code

    async def ignores(self, number: int) -> bool:
        """Whether the signal would do nothing, only because the command is PID 1 and has no handler."""
        is_pid_1 = self._root and not self._shares_pids
        return bool(is_pid_1) and await pid1_would_ignore(self.pid, number, self._freeze_command)

    def signal(self, number: int) -> None:
        self._command.signal(number)

    def kill_as(self, number: int) -> None:
        """Kills the container, and reports that this signal ended it."""
        self._killed_for = number
        self.kill()

    def kill(self) -> None:
        self._command.signal(signal.SIGKILL)

    def set_paused(self, paused: bool) -> None:
        if paused == self.paused:
            return
        self.paused, signalled = paused, set[str]()
        # Repeat until no new process appears, since one may fork meanwhile.
        while fresh := self._pids() - signalled:
            for pid in fresh:
                self._signal_inside(pid, signal.SIGSTOP if paused else signal.SIGCONT)
            signalled |= fresh
            if not paused:
                break

    def path(self, inside: str) -> str:
        """How to reach a path in the running sandbox. Absolute links on the way would lead out of it."""
        if not self._root:
            raise SandboxError("the container is not running")
        return f"{self._root}{inside}"

    async def exec(self, command: Sequence[str], *, stdin: bool, tty: bool) -> Command:
        """Runs another command inside. The caller must wait for it, and close its streams."""
        if self.paused:
            raise SandboxError("the container is paused")
        root = RootFs(Bind(self.path("")))

        def launch() -> Launched:
            check_command(root, command, self._spec)
            process = process_config(self._spec, command, terminal=tty)
            return self._crun.exec(self.id, process, stdin=stdin or tty, place=self._place)

        job = _EXEC_THREADS.submit(launch)
        try:
            return Command(await asyncio.wrap_future(job))
        except asyncio.CancelledError:
            # Waiting for the job would hold a probe past its timeout, if the container was paused meanwhile.
            job.add_done_callback(lambda _: _EXEC_THREADS.submit(_discard, job))
            raise

    def _freeze_command(self, frozen: bool) -> None:
        if frozen or not self.paused:
            self._command.signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def _pids(self) -> set[str]:
        with suppress(OSError):
            if self._root:
                return set(filter(str.isdecimal, os.listdir(self.path("/proc"))))
        return set()

    def _signal_inside(self, pid: str, number: int) -> None:
        with suppress(OSError), ExitStack() as stack:
            if self._root:
                process = os.open(self.path(f"/proc/{pid}"), os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, process)
                pidfd_send_signal(process, number)


def check_command(root: RootFs, command: Sequence[str], spec: ContainerSpec) -> None:
    if not command or any("\0" in word for word in (*command, spec.cwd)):
        raise SandboxError("the command is empty, or contains a NUL byte")
    if problem := why_not_runnable(root, command[0], spec.env.get("PATH", ""), spec.cwd):
        raise NotRunnableError(problem)


def signal_group_of(pid: int, number: int) -> None:
    """A process that has no group of its own yet is signalled alone."""
    with suppress(OSError):
        # To the kernel, group 0 is the caller's and group 1 is every process.
        if (group := os.getpgid(pid)) in (0, 1, os.getpgrp()):
            os.kill(pid, number)
        else:
            os.killpg(group, number)


def _discard(job: Future[Launched]) -> None:
    if job.cancelled() or job.exception():
        return
    launched = job.result()
    if launched.pidfd is not None:
        signal_group_of(launched.pid, signal.SIGKILL)
        os.close(launched.pidfd)
    launched.streams.close()
    launched.monitor.wait()


async def readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
