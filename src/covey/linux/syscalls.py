"""The system calls that Python 3.11 does not wrap."""

import ctypes
import os
from enum import IntFlag


class Namespace(IntFlag):
    MOUNT = 0x00020000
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
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int, what: str) -> None:
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{what}: {os.strerror(code)}")


def unshare(namespaces: Namespace) -> None:
    _checked(_libc.unshare(int(namespaces)), "unshare")


def setns(descriptor: int, namespace: Namespace) -> None:
    _checked(_libc.setns(descriptor, int(namespace)), "setns")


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
    _checked(result, f"mount {os.fspath(target)}")


def unmount(target: str | os.PathLike[str]) -> None:
    _checked(_libc.umount2(os.fsencode(target), _DETACH), f"unmount {os.fspath(target)}")
