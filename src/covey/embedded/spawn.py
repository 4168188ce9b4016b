"""The two ways to start a cluster's init process: as a new Python, or through this process's fork server."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from covey.embedded.fork_request import FORK_SERVER, ForkRequest, init_arguments, init_command, ping
from covey.linux.cgroups.host import in_scope

#: Returns once the cluster's process is on record, or has failed.
WaitForRecord = Callable[[], object]
#: Takes the directory, the options, whether it is simulated, and the launcher's socket, the lock and the log.
Spawn = Callable[[Path, Sequence[str], bool, int, int, int], WaitForRecord]

#: Variables that take effect as a process starts, so that a fork cannot change them.
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "OPENSSL_", "MALLOC_", "GLIBC_")
_INHERITED_STATUS = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "SigIgn", "Cpus_allowed")


@contextmanager
def spawner(*, forked: bool) -> Iterator[Spawn]:
    """Enter it before taking a cluster's descriptors: it may wait, and another thread's fork would hold them.

    Where a fork server cannot be had, a new Python is started instead.
    """
    server = None
    # A fork must be allowed to enter the working directory, which a child would simply inherit.
    if forked and os.access(".", os.X_OK, effective_ids=True):
        with suppress(OSError):  # after setuid(), a process may not read all of its own /proc
            server = _SERVER.connect()
    with server or nullcontext():
        yield partial(_fork_init, server) if server else _exec_init


def _exec_init(
    directory: Path, options: Sequence[str], simulate: bool, launcher: int, lock: int, log: int
) -> WaitForRecord:
    command = init_command(*init_arguments(directory, launcher, lock, options))
    return _start(command if simulate else in_scope(directory, command), log, launcher, lock).wait


def _fork_init(
    server: socket.socket,
    directory: Path,
    options: Sequence[str],
    simulate: bool,
    launcher: int,
    lock: int,
    log: int,
) -> WaitForRecord:
    with ExitStack() as always, ExitStack() as on_failure:
        waiting, recorded = _socket_pair()
        on_failure.enter_context(waiting)
        always.enter_context(recorded)
        always.callback(os.close, cwd := os.open(".", os.O_PATH))
        descriptors = launcher, lock, log, cwd, recorded.fileno()
        ForkRequest(directory, options, simulate, dict(os.environ), *descriptors).send(server)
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


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setblocking(True)  # whatever the program's default timeout
    return ours, theirs


class _ForkServer:
    """It is started on first use, and again if it has died or its forks would differ from our children."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._inherited: object = None

    def connect(self) -> socket.socket | None:
        """Return a copy of the socket of a server that has just answered, if there can be one."""
        inherited = _inherited()
        with self._lock:
            if not (self._socket and inherited == self._inherited and ping(self._socket)):
                self.close()
                self._socket, theirs = _socket_pair()
                self._inherited = inherited
                with theirs:
                    command = init_command(FORK_SERVER, str(theirs.fileno()))
                    starting = _start(command, subprocess.DEVNULL, theirs.fileno())
                starting.wait()
                if not ping(self._socket):
                    return None
            return self._socket.dup()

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
