"""Reports the calls that may block a cluster's event loop. It looks at calls, never at a clock.

Reported, when the cluster's own code makes them on its loop:

- file work: whatever takes a path, and `fsync`. /proc and tmpfs count too;
- process work: starting a process, or waiting for one, a thread or a sleep;
- unbounded work: over MAX_WRITES API writes in one turn of the loop, or a pattern for Python's backtracking
  `re` that is not a literal;
- `asyncio.to_thread`, in whose shared pool one kind of work waits for another.

Allowed:

- sockets, pipes, pidfds and signals, which the loop polls;
- start-up, until the API is served, and the last steps of shutting down;
- first-use imports, and reading covey's own code and data. Each happens once, so their sum is bounded, and
  importing everything at the start would slow every start;
- reading a CronJob's time zone, which likewise happens once;
- pausing a container, which lists its own /proc: the pause must hold when the call returns;
- SQLite statements. They touch its page cache, and the commit has a thread.

The supervisor runs this file by path, so it imports nothing from `tests`.
"""

import asyncio
import functools
import os
import re
import sys
import threading
import time
from asyncio import _get_running_loop
from concurrent.futures import Future

import covey

MAX_WRITES = 2000

_COVEY = os.path.dirname(covey.__file__) + "/"
_TESTS = os.path.abspath(os.path.join(__file__, "../../..")) + "/"
_CODE = (_COVEY, sys.prefix + "/lib", sys.base_prefix + "/lib")
_COMPONENTS = tuple(
    f"{_COVEY}{package}/"
    for package in ("apiserver", "controllers", "scheduler", "kubelet", "proxy", "dns", "faults", "store")
)
_ALLOWED_CALLERS = {
    ("embedded/run_cluster.py", "run_cluster"),
    ("linux/sandbox/sandbox.py", "set_paused"),
    ("api/kinds/cronjob/schedule.py", "load_zone"),
}

_AUDITED = frozenset(
    """open os.chmod os.chown os.link os.listdir os.mkdir os.remove os.rename os.rmdir os.scandir os.symlink
    os.truncate os.utime os.getxattr os.setxattr os.listxattr os.removexattr sqlite3.connect
    os.fork os.posix_spawn os.system subprocess.Popen socket.gethostbyname socket.gethostbyaddr""".split()  # noqa: SIM905
)
#: These raise no audit event.
_WRAPPED = ("stat", "lstat", "access", "readlink", "statvfs", "mknod", "mkfifo", "fsync", "fdatasync", "sync")


class Guard:
    def __init__(self, report, *, whole_process):
        """With `whole_process`, the main thread's loop is a cluster's. Otherwise the stack tells."""
        self.armed = True
        self._report, self._whole_process = report, whole_process
        self._seen = set()
        self._writes = {}

    def install(self):
        from covey.linux import syscalls

        sys.addaudithook(self._on_audit)
        for name in _WRAPPED:
            self._wrap(os, name)
        for name in ("mount", "unmount"):
            self._wrap(syscalls, name)
        self._wrap(time, "sleep")
        self._wrap(asyncio, "to_thread")
        self._wrap(os, "waitpid", lambda pid, options: not options & os.WNOHANG)
        self._wrap(threading.Thread, "join", lambda thread, *_, **__: thread.is_alive())
        self._wrap(Future, "result", lambda future, *_, **__: not future.done())
        self._wrap(re, "_compile", _is_computed_pattern)

    def count_writes(self):
        from covey.store.store import Store

        self._wrap(Store, "put", self._is_one_write_too_many)
        self._wrap(Store, "remove", self._is_one_write_too_many)

    def _on_audit(self, event, args):
        if event in _AUDITED and _get_running_loop() is not None:
            self._check(event, args)

    def _wrap(self, owner, name, blocks=lambda *_, **__: True):
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args, **kwargs):
            if _get_running_loop() is not None and blocks(*args, **kwargs):
                self._check(f"{owner.__name__}.{name}", args)
            return original(*args, **kwargs)

        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(wrapper)
        setattr(owner, name, wrapper)

    def _is_one_write_too_many(self, store, *_):
        if store not in self._writes:
            _get_running_loop().call_soon(self._writes.pop, store)
        self._writes[store] = self._writes.get(store, 0) + 1
        return self._writes[store] == MAX_WRITES + 1

    def _check(self, call, args):
        subject = args[0] if args else ""
        if not self.armed or (isinstance(subject, int) and call in ("open", "os.chmod")):
            return  # a descriptor that is already open, such as a pipe
        if isinstance(subject, str | os.PathLike) and str(subject).startswith(_CODE):
            return
        frames = self._cluster_frames()
        if frames and (call, frames[0]) not in self._seen:
            self._seen.add((call, frames[0]))
            if call.startswith("Store."):
                call, subject = f"over {MAX_WRITES} writes in one turn", args[1]
            self._report("\n    at ".join([f"{call}({subject!r:.200})", *frames[:6]]) + "\n")

    def _cluster_frames(self):
        """covey's frames on the stack, innermost first, or none if the call is allowed."""
        frames, frame, in_cluster = [], sys._getframe(), self._whole_process
        if threading.current_thread() is not threading.main_thread():
            return []
        while frame and frame.f_code.co_filename == _HERE:
            frame = frame.f_back
        while frame and not _is_loop(frame):
            path = frame.f_code.co_filename
            if path.startswith(("<frozen importlib", _TESTS)) and path != _HERE:
                return []
            if (path.removeprefix(_COVEY), frame.f_code.co_name) in _ALLOWED_CALLERS:
                return []
            if path.startswith(_COVEY):
                in_cluster |= path.startswith(_COMPONENTS)
                frames.append(f"{path.removeprefix(_COVEY)}:{frame.f_lineno} {frame.f_code.co_name}")
            frame = frame.f_back
        is_tests_task = not self._whole_process and frames and frames[-1].startswith("apiserver/local_client")
        return frames if in_cluster and not is_tests_task else []


_HERE = Guard.install.__code__.co_filename


def _is_loop(frame):
    return frame.f_code.co_filename.endswith(("asyncio/runners.py", "asyncio/base_events.py"))


def _is_computed_pattern(pattern, _flags):
    caller = sys._getframe(3)  # past the wrapper and `re.compile` or the like
    if not caller.f_code.co_filename.startswith(_COVEY) or isinstance(pattern, re.Pattern):
        return False
    return pattern not in caller.f_code.co_consts and pattern not in caller.f_globals.values()


def guard_supervisor(report_path):
    """Guards this process from the moment that it tells its launcher that it serves."""
    from covey.embedded import launcher_socket

    report = os.open(report_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    guard = Guard(lambda text: os.write(report, text.encode()), whole_process=True)
    guard.armed = False
    guard.install()
    send_start_result = launcher_socket.send_start_result

    def arm(connection, result):
        global MAX_WRITES
        if result.error is None:  # only now does a forked cluster have its launcher's environment
            MAX_WRITES = int(os.environ.get("LOOP_GUARD_MAX_WRITES", MAX_WRITES))
            guard.count_writes()
            guard.armed = True
        send_start_result(connection, result)

    launcher_socket.send_start_result = arm
