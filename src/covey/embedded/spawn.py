"""The two ways to start a cluster's init process: as a new Python, or through this process's fork server."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from covey.embedded.fork_request import FORK_SERVER, ForkRequest, init_command
from covey.linux.cgroups.host import in_scope

#: Returns once the cluster's process is on record, or has failed.
WaitForRecord = Callable[[], object]

#: Variables that take effect as a process starts, so that a fork cannot change them.
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "OPENSSL_", "MALLOC_", "GLIBC_")
_INHERITED_STATUS = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "SigIgn", "Cpus_allowed")


def exec_init(
    directory: Path, options: Sequence[str], launcher: int, lock: int, log: int, *, simulate: bool
) -> WaitForRecord:
    command = init_command(str(directory), str(launcher), str(lock), *options)
    return _start(command if simulate else in_scope(directory, command), log, launcher, lock).wait


def fork_init(
    directory: Path, options: Sequence[str], launcher: int, lock: int, log: int, *, simulate: bool
) -> WaitForRecord:
    with ExitStack() as always, ExitStack() as on_failure:
        waiting, recorded = socket.socketpair()
        on_failure.enter_context(waiting)
        always.enter_context(recorded)
        always.callback(os.close, cwd := os.open("/proc/thread-self/cwd", os.O_PATH))
        descriptors = launcher, lock, log, cwd, recorded.fileno()
        _SERVER.send(ForkRequest(directory, options, simulate, dict(os.environ), *descriptors))
        on_failure.pop_all()

    def wait() -> None:
        if waiting.fileno() >= 0:
            waiting.recv(1)
            waiting.close()

    return wait


def _start(command: Sequence[str], log: int, *descriptors: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=descriptors,
        start_new_session=True,
    )


class _ForkServer:
    """It is started on first use, and again if it has died or its forks would differ from our children."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._inherited: object = None

    def send(self, request: ForkRequest) -> None:
        """If even a new server fails, the launcher learns of it as of any failed start."""
        inherited = _inherited()
        with self._lock:
            if inherited == self._inherited and self._deliver(request):
                return
            self.close()
            self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self._inherited = inherited
            with theirs:
                _start(init_command(FORK_SERVER, str(theirs.fileno())), request.log, theirs.fileno()).wait()
            self._deliver(request)

    def _deliver(self, request: ForkRequest) -> bool:
        """A dying server still takes messages, so wait for its receipt."""
        with suppress(ConnectionError):
            if self._socket:
                request.send(self._socket)
                return bool(self._socket.recv(16))
        return False

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def forget(self) -> None:
        """For a fork of this process, which must not keep its parent's server alive."""
        self._lock = threading.Lock()
        self.close()


def _inherited() -> object:
    """What a child gets from the calling thread, apart from what a `ForkRequest` carries."""
    thread = Path("/proc/thread-self")
    status = (thread / "status").read_text(errors="replace").splitlines()
    return (
        sys.executable,
        {name: value for name, value in os.environ.items() if name.startswith(_READ_AT_START)},
        [line for line in status if line.startswith(_INHERITED_STATUS)],
        [os.readlink(link) for link in sorted((thread / "ns").iterdir()) if os.path.exists(link)],
        [(thread / name).read_bytes() for name in ("limits", "cgroup", "oom_score_adj")],
        os.getpriority(os.PRIO_PROCESS, 0),
    )


_SERVER = _ForkServer()
atexit.register(_SERVER.close)
os.register_at_fork(after_in_child=_SERVER.forget)
