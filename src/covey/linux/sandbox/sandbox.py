"""Runs one container's processes under bubblewrap."""

import asyncio
import errno
import os
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from covey.linux.net.router import PodNetwork
from covey.linux.process import Process
from covey.linux.sandbox.host_tools import Tools, program
from covey.linux.sandbox.pid1_signals import pid1_would_ignore
from covey.linux.sandbox.rootfs import Bind, RootFs
from covey.linux.sandbox.stdio import Stdio, open_pipe
from covey.linux.sandbox.user import SandboxUser
from covey.linux.syscalls import memfd_create, pidfd_open, pidfd_reap, pidfd_send_signal


class SandboxError(Exception):
    """The command could not be started."""


@dataclass(frozen=True, slots=True)
class ProcessSpec:
    """The settings that every process in a sandbox starts with, like `process` in an OCI runtime spec."""

    env: Mapping[str, str]
    cwd: str
    hostname: str
    user: SandboxUser
    tools: Tools
    read_only: bool = False

    def outer_env(self) -> dict[str, str]:
        """Returns the environment without LD_* variables, which would break the host's wrapper programs."""
        return {name: value for name, value in self.env.items() if not name.startswith("LD_")}

    def outer_argv(self) -> list[str]:
        options = self.user.group_options()
        return [program("setpriv"), *options, "--"] if options else []

    def inner_argv(self, command: Sequence[str], *, is_exec: bool) -> list[str]:
        options = self.user.setpriv_options(is_exec=is_exec)
        held_back = [f"{name}={value}" for name, value in self.env.items() if name.startswith("LD_")]
        return [
            *([*self.tools["setpriv"], *options, "--"] if options else ()),
            *([*self.tools["env"], "--", *held_back] if held_back else ()),
            *command,
        ]


class Sandbox:
    """One container, like a containerd task. It is not the CRI's pod sandbox, which is `PodNetwork`."""

    def __init__(self, network: PodNetwork, spec: ProcessSpec, stdio: Stdio) -> None:
        self.stdio = stdio
        self._network = network
        self._spec = spec
        self._resources = ExitStack()
        self._command_pid = 0
        self._command: int | None = None  # a pidfd of the command, which is the sandbox's PID 1
        self._root = ""
        self._killed_for: int | None = None
        self._exec_processes: set[Process] = set()
        self.paused = False

    async def start(self, root: RootFs, command: Sequence[str]) -> None:
        """Returns once the command is running or has run. After an error, no process is left."""
        if problem := self._why_not_runnable(root, command):
            raise SandboxError(problem)
        try:
            gate = await self._spawn(root, command)
        except BaseException:
            self._resources.close()
            raise
        try:
            with gate:
                await self._release(gate)
        except (OSError, asyncio.CancelledError) as error:
            self._monitor.signal(signal.SIGKILL)
            self.kill()
            await self.wait()
            if not isinstance(error, OSError):
                raise
            output = self.stdio.first_output.decode(errors="replace").strip()
            if output.startswith("bwrap: execvp") and output.endswith(os.strerror(errno.ENOENT)):
                output = f'exec: "{command[0]}": it exists, but its interpreter or loader does not'
            raise SandboxError(output or str(error)) from None

    async def wait(self) -> int:
        """Returns the exit code once every process has ended and all output is delivered. Call it once."""
        code = await self._monitor.wait()
        if self._command is not None:
            self.kill()
            # The kernel lets a namespace's first process end only after all the others.
            await readable(self._command)
            with suppress(ChildProcessError):
                pidfd_reap(self._command)
            self._command = None
        self._root = ""
        self._resources.close()
        code = shell_exit_code(code)
        return 128 + self._killed_for if self._killed_for and code == 128 + signal.SIGKILL else code

    async def signal(self, number: int) -> None:
        """Signal the command alone. One with no handler ends, as it would if it were not PID 1."""
        if self._command is not None and await pid1_would_ignore(
            self._command_pid, number, self._freeze_command
        ):
            self._killed_for = number
            self.kill()
        else:
            self._signal_command(number)

    def kill(self) -> None:
        self._signal_command(signal.SIGKILL)
        self._continue_exec_processes()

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
                self._continue_exec_processes()
                break

    def path(self, inside: str) -> str:
        """How to reach a path in the running sandbox. Absolute links on the way would lead out of it."""
        if not self._root:
            raise SandboxError("the container is not running")
        return f"{self._root}{inside}"

    async def exec(self, command: Sequence[str], stdio: Sequence[int], *, tty: bool) -> Process:
        """Runs another command inside, and returns its nsenter parent: see `signal_exec_process`."""
        spec = self._spec
        if not self._root or self.paused:
            raise SandboxError("the container is paused" if self.paused else "the container is not running")
        root = RootFs(Bind(self._root))
        if problem := self._why_not_runnable(root, command):
            raise SandboxError(problem)
        argv = [
            *spec.outer_argv(),
            *(program("nsenter"), f"--target={self._command_pid}", "-m", "-u", "-i", "-p"),
            # Not the command's own root and directory, which it may have changed.
            *(f"--root={self._root}", f"--wd={root.locate(spec.cwd) or self._root}"),
            *(("-U", "--preserve-credentials") if spec.user.nested else ()),
            *("--", *spec.tools["setsid"], *(("--ctty",) if tty else ()), "--"),
            *spec.inner_argv(command, is_exec=True),
        ]
        env = {**({"TERM": "xterm"} if tty else {}), **spec.outer_env()}
        process = await self._popen(argv, stdio, env=env)
        self._exec_processes = {
            process,
            *(other for other in self._exec_processes if other.returncode is None),
        }
        return process

    def _why_not_runnable(self, root: RootFs, command: Sequence[str]) -> str | None:
        if not command or any("\0" in word for word in (*command, self._spec.cwd)):
            return "the command is empty, or contains a NUL byte"
        return root.why_not_runnable(command[0], self._spec.env.get("PATH", ""), self._spec.cwd)

    async def _popen(self, argv: Sequence[str], stdio: Sequence[int], **options: object) -> Process:
        descriptors = dict(zip(("stdin", "stdout", "stderr"), stdio, strict=True))
        # A session of its own keeps Ctrl-C at covey's terminal from reaching it.
        return await self._network.spawn(argv, **descriptors, **options, start_new_session=True, umask=0o022)

    async def _spawn(self, root: RootFs, command: Sequence[str]) -> socket.socket:
        """Start bubblewrap, which waits on the socket returned and closes it when the root is ready."""
        spec = self._spec
        with ExitStack() as child_fds:
            stdio = self.stdio.open(child_fds)
            self._resources.callback(self.stdio.close)
            self._status, status = open_pipe(self._resources, child_fds)
            gate, child_gate = socket.socketpair()
            self._resources.enter_context(gate)
            passed = [status, child_fds.enter_context(child_gate).fileno()]
            options = ["--json-status-fd", str(status), "--block-fd", str(child_gate.fileno())]
            if spec.user.nested:
                passed.append(_memory_file(child_fds, b""))
                options += ["--unshare-user", "--userns-block-fd", options[-1], "--info-fd", str(passed[-1])]
            # A terminal's session comes from setsid, which would fork if it led one already.
            options += [*_options(spec, root), *(() if self.stdio.is_terminal else ("--new-session",))]
            if "\0" in "".join(options):
                raise SandboxError("a path contains a NUL byte")
            # The options go in a file, to keep `ps` readable.
            passed.append(_memory_file(child_fds, os.fsencode("\0".join([*options, ""]))))
            argv = [*spec.outer_argv(), program("bwrap"), "--args", str(passed[-1]), "--"]
            if self.stdio.is_terminal:
                argv += [*spec.tools["setsid"], "--ctty", "--"]
            argv += spec.inner_argv(command, is_exec=False)
            self._monitor = await self._popen(argv, stdio, env=spec.outer_env(), pass_fds=passed)
        return gate

    async def _release(self, gate: socket.socket) -> None:
        report = b""
        while b"\n" not in report:
            await readable(self._status)
            if not (more := os.read(self._status, 4096)):
                raise ChildProcessError("bubblewrap ended at once")
            report += more
        self._command_pid = orjson.loads(report.partition(b"\n")[0])["child-pid"]
        self._command = pidfd_open(self._command_pid)
        self._resources.callback(os.close, self._command)
        if self._spec.user.nested:
            for name, text in self._spec.user.id_maps().items():
                Path(f"/proc/{self._command_pid}/{name}").write_text(text)
        gate.send(b"!!" if self._spec.user.nested else b"!")
        await readable(gate.fileno())
        self._hold_root()
        # Nothing announces that the command has been executed, so poll for it.
        pause = 0.001
        while self._monitor.returncode is None and not self._has_executed():
            await asyncio.sleep(pause := min(pause * 1.5, 0.05))
        if self._monitor.returncode is not None and b"exit-code" not in report + os.read(self._status, 4096):
            raise ChildProcessError("bubblewrap could not set the sandbox up")

    def _hold_root(self) -> None:
        with suppress(OSError):  # it has ended already
            descriptor = os.open(f"/proc/{self._command_pid}/root", os.O_PATH | os.O_CLOEXEC)
            self._resources.callback(os.close, descriptor)
            # Had the set-up failed, this could still be the cluster's own root.
            if os.stat("proc", dir_fd=descriptor).st_dev != os.stat("/proc").st_dev:
                self._root = f"/proc/{os.getpid()}/fd/{descriptor}/."

    def _has_executed(self) -> bool:
        with suppress(OSError):
            own, monitors = (
                Path(f"/proc/{pid}/cmdline").read_bytes() for pid in (self._command_pid, self._monitor.pid)
            )
            return bool(own and monitors) and own != monitors
        return False

    def _signal_command(self, number: int) -> None:
        if self._command is not None:
            with suppress(ProcessLookupError):
                pidfd_send_signal(self._command, number)

    def _freeze_command(self, frozen: bool) -> None:
        if frozen or not self.paused:
            self._signal_command(signal.SIGSTOP if frozen else signal.SIGCONT)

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

    def _continue_exec_processes(self) -> None:
        # nsenter stops when its child does, and the sandbox cannot end until it has reaped that child.
        for process in self._exec_processes:
            process.signal(signal.SIGCONT)


def signal_exec_process(parent: Process, number: int) -> None:
    """Signals an exec'd command and its process group, but not the nsenter that must reap it."""
    with suppress(OSError):
        if parent.returncode is None:
            for child in map(int, Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()):
                os.kill(-child if os.getpgid(child) == child else child, number)
            parent.signal(signal.SIGCONT)


def shell_exit_code(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode


async def readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


def _memory_file(owner: ExitStack, content: bytes) -> int:
    descriptor = memfd_create("bubblewrap")
    owner.callback(os.close, descriptor)
    os.pwrite(descriptor, content, 0)
    return descriptor


def _options(spec: ProcessSpec, root: RootFs) -> list[str]:
    return [
        *("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1"),
        *("--hostname", spec.hostname, "--chdir", spec.cwd),
        *spec.user.bubblewrap_options(),
        *root.arguments(read_only=spec.read_only),
    ]
