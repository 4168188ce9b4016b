"""Runs crun, the OCI runtime. Everything here blocks, so call it on a thread."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import threading
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from covey.api.objects import Obj
from covey.linux.sandbox.oci import Host
from covey.linux.sandbox.sealed_program import sealed_copy
from covey.linux.sandbox.stdio import Streams, open_pipe, open_pipes, terminal_streams
from covey.linux.syscalls import Mount, memfd_create, mount, pidfd_open

#: Is called with crun's pid before crun runs, so that all that it starts inherits, for example, a cgroup.
Placer = Callable[[int], None]


class SandboxError(Exception):
    """The command could not be started."""


@dataclass(frozen=True, slots=True)
class Launched:
    #: crun, which waits for the command and exits with its code.
    monitor: "subprocess.Popen[bytes]"
    pid: int
    #: None if the command has ended already.
    pidfd: int | None
    streams: Streams


class Crun:
    """Keeps crun's state in `directory`. It must be used inside the cluster's mount namespace."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._lock = threading.Lock()
        self._host: Host | None = None
        self._program = ""

    @property
    def host(self) -> Host:
        """Prepares crun and the mount namespace, on first use. Read it before `run`."""
        with self._lock:
            if self._host is None:
                self._directory.mkdir(parents=True, exist_ok=True)
                _prepare_mounts()
                self._program = sealed_copy(find_crun(), self._directory / "crun")
                is_root = os.stat("/proc/sys").st_uid == 0
                has_cgroups = any(
                    os.path.exists(f"/sys/fs/cgroup/{at}/cgroup.procs") for at in (".", "memory")
                )
                self._host = Host(os.uname().machine, is_root, has_cgroups)
            return self._host

    def run(self, name: str, bundle: Path, config: Obj, *, stdin: bool, place: Placer | None) -> Launched:
        """Starts a container. `bundle` is a directory for its configuration."""
        (bundle / "config.json").write_bytes(_encode(config))
        # Each container would otherwise take a keyring from the user's quota of 200.
        arguments = ["run", "--no-new-keyring", f"--bundle={bundle}"]
        return self._launch(arguments, name, [], stdin, config["process"]["terminal"], place)

    def exec(self, name: str, process: Obj, *, stdin: bool, place: Placer | None) -> Launched:
        with open(memfd_create("process.json"), "wb", buffering=0) as file:
            file.write(_encode(process))
            arguments = ["exec", f"--process=/proc/self/fd/{file.fileno()}"]
            return self._launch(arguments, name, [file.fileno()], stdin, process["terminal"], place)

    def _launch(
        self,
        arguments: list[str],
        name: str,
        passed: list[int],
        stdin: bool,
        terminal: bool,
        place: Placer | None,
    ) -> Launched:
        """Returns once crun has set the command's process up. After an error, no process is left."""
        with ExitStack() as temporary, ExitStack() as parent_fds:
            log = temporary.enter_context(open(memfd_create("crun.log"), "rb", buffering=0))
            with ExitStack() as child_fds:
                # crun writes its pid file last, so a pipe in its place tells when the process is ready.
                ready, pid_file = open_pipe(temporary, child_fds)
                argv = [
                    *(self._program, f"--root={self._directory}", "--cgroup-manager=disabled"),
                    *(f"--log=/proc/self/fd/{log.fileno()}", "--log-format=json"),
                    *(*arguments, f"--pid-file=/proc/self/fd/{pid_file}"),
                ]
                if terminal:
                    console, address = self._listen(temporary)
                    argv.append(f"--console-socket={address}")
                    stdio: Sequence[int] = [subprocess.DEVNULL] * 3
                else:
                    streams, stdio = open_pipes(parent_fds, child_fds, stdin=stdin)
                monitor = _spawn([*argv, name], stdio, [*passed, log.fileno(), pid_file], place)
            try:
                if not (pid := _read_pid(ready, monitor)):
                    raise SandboxError(_first_error(log.read()) or f"crun ended with {monitor.wait()}")
                if terminal:
                    streams = terminal_streams(_receive_terminal(console), stdin=stdin)
                pidfd = None
                with suppress(ProcessLookupError):
                    pidfd = pidfd_open(pid)
            except BaseException:
                _abandon(monitor)
                raise
            parent_fds.pop_all()
        return Launched(monitor, pid, pidfd, streams)

    def _listen(self, owner: ExitStack) -> tuple[socket.socket, str]:
        """Returns a socket to which crun sends a terminal, and an address that is short enough for one."""
        directory = os.open(self._directory.parent, os.O_PATH | os.O_CLOEXEC)
        owner.callback(os.close, directory)
        address = f"/proc/{os.getpid()}/fd/{directory}/console-{uuid.uuid4().hex}"
        listener = owner.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        owner.callback(os.unlink, address)
        listener.listen()
        return listener, address


def find_crun() -> str:
    found = shutil.which("crun", path=f"{os.environ.get('PATH', '')}:/usr/bin:/bin")
    if found is None:
        raise SandboxError("crun is not installed; `covey doctor` says how to get it")
    return os.path.abspath(found)


def _prepare_mounts() -> None:
    # Even with cgroups disabled, crun wants a cgroup mount, and crun 1.8 refuses a hybrid one.
    if os.path.exists("/sys/fs/cgroup/unified/cgroup.controllers"):
        mount("tmpfs", "/sys/fs/cgroup/unified", "tmpfs", Mount.READ_ONLY)
    elif os.stat("/sys/fs/cgroup").st_dev == os.stat("/sys/fs").st_dev:
        mount("tmpfs", "/sys/fs/cgroup", "tmpfs", Mount.READ_ONLY)
    # crun gives a command's stdin to the command's user. Under root, that would chown the host's /dev/null.
    if os.stat("/dev/null").st_uid == 0:
        mount("/dev/null", "/dev/null", flags=Mount.BIND)
        locked = Mount(os.statvfs("/dev/null").f_flag & (Mount.NO_SUID | Mount.NO_EXEC))
        mount("none", "/dev/null", flags=Mount.REMOUNT | Mount.BIND | Mount.READ_ONLY | locked)


def _encode(config: Obj) -> bytes:
    # A variable from a Secret need not be UTF-8, and crun passes such bytes on as they are.
    return os.fsencode(json.dumps(config, ensure_ascii=False))


def _spawn(
    argv: list[str], stdio: Sequence[int], passed: list[int], place: Placer | None
) -> "subprocess.Popen[bytes]":
    with ExitStack() as stack:
        if place:
            gate, release = open_pipe(stack, stack)
            argv = ["/bin/sh", "-c", f'read _ </proc/self/fd/{gate} && exec "$@"', "sh", *argv]
            passed = [*passed, gate]
        # A session of its own keeps Ctrl-C at covey's terminal from reaching it.
        monitor = subprocess.Popen(
            argv,
            stdin=stdio[0],
            stdout=stdio[1],
            stderr=stdio[2],
            pass_fds=passed,
            env={},
            cwd="/",
            start_new_session=True,
        )
        if place:
            try:
                place(monitor.pid)
            except BaseException:
                _abandon(monitor)
                raise
            os.write(release, b"\n")
    return monitor


def _read_pid(ready: int, monitor: "subprocess.Popen[bytes]") -> int:
    """Returns 0 if crun ends first. A child that it leaves may keep the pipe open."""
    ended, poller = pidfd_open(monitor.pid), select.poll()
    try:
        poller.register(ready, select.POLLIN)
        poller.register(ended, select.POLLIN)
        return int(os.read(ready, 32) or 0) if ready in dict(poller.poll()) else 0
    finally:
        os.close(ended)


def _abandon(monitor: "subprocess.Popen[bytes]") -> None:
    """Kills crun and what it has started."""
    if monitor.poll() is None:
        with suppress(OSError):
            for child in Path(f"/proc/{monitor.pid}/task/{monitor.pid}/children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
        monitor.kill()
        monitor.wait()


def _receive_terminal(listener: socket.socket) -> int:
    listener.setblocking(False)  # crun sent it before it wrote the pid
    with listener.accept()[0] as connection:
        _, descriptors, _, _ = socket.recv_fds(connection, 4096, 1)
    if not descriptors:
        raise SandboxError("crun sent no terminal")
    os.set_inheritable(descriptors[0], False)
    return descriptors[0]


def _first_error(log: bytes) -> str:
    """crun's child logs the cause before crun itself logs that the child failed."""
    for line in log.decode(errors="replace").splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            return line
        if entry.get("level") == "error":
            return str(entry.get("msg", ""))
    return ""
