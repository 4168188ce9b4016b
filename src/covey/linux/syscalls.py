"""The system calls that Python 3.11 does not wrap.

That includes pidfds and memfds: a Python built for old systems, as conda's is, leaves them out.
"""

import ctypes
import os
from enum import IntFlag


class Namespace(IntFlag):
    MOUNT = 0x00020000
    UTS = 0x04000000
    IPC = 0x08000000
    USER = 0x10000000
    PID = 0x20000000
    NET = 0x40000000


class Mount(IntFlag):
    NONE = 0
    READ_ONLY = 1
    NO_SUID = 2
    NO_DEV = 4
    NO_EXEC = 8
    REMOUNT = 32
    BIND = 4096
    RECURSIVE = 16384
    SLAVE = 1 << 19


_DETACH = 2
_CLOSE_ON_EXEC = 1
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # libc has wrappers only from glibc 2.36
_libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, what: str) -> int:
    """Returns the result of a libc call, or raises its errno. The library needs `use_errno`."""
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{what}: {os.strerror(code)}")
    return result


def _syscall(*words: int) -> int:
    return int(_libc.syscall(*map(ctypes.c_long, words)))


def pidfd_open(pid: int) -> int:
    return checked(_syscall(_PIDFD_OPEN, pid, 0), "pidfd_open")


def pidfd_send_signal(pidfd: int, number: int) -> None:
    checked(_syscall(_PIDFD_SEND_SIGNAL, pidfd, number, 0, 0), "pidfd_send_signal")


def memfd_create(name: str) -> int:
    return checked(_libc.memfd_create(name.encode(), _CLOSE_ON_EXEC), "memfd_create")


def sync_filesystem(path: str | os.PathLike[str]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        checked(_libc.syncfs(descriptor), "syncfs")
    finally:
        os.close(descriptor)


def unshare(namespaces: Namespace) -> None:
    checked(_libc.unshare(int(namespaces)), "unshare")


def setns(descriptor: int, namespace: Namespace) -> None:
    checked(_libc.setns(descriptor, int(namespace)), "setns")


def mount(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    filesystem: str = "",
    flags: Mount = Mount.NONE,
    options: str = "",
) -> None:
    paths = os.fsencode(source), os.fsencode(target)
    result = _libc.mount(
        *paths, filesystem.encode() or None, ctypes.c_ulong(flags), os.fsencode(options) or None
    )
    checked(result, f"mount {os.fspath(target)}")


def unmount(target: str | os.PathLike[str]) -> None:
    checked(_libc.umount2(os.fsencode(target), _DETACH), f"unmount {os.fspath(target)}")
