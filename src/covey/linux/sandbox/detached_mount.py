"""Keeps a filesystem alive outside the mount table, as crun slows with every mount in it."""

import ctypes
import os
from pathlib import Path

from covey.linux.syscalls import checked
from covey.linux.threads import ThreadPool

_OPEN_TREE, _MOVE_MOUNT = 428, 429
_AT_FDCWD, _OPEN_TREE_CLONE, _FROM_EMPTY_PATH = -100, 1, 4
_libc = ctypes.CDLL(None, use_errno=True)
#: Closing the last reference to a filesystem waits for the kernel to free it.
_CLOSER = ThreadPool("unmount")


class DetachedMount:
    """A copy of the mount at `point`. Call one of `attach` and `close`."""

    def __init__(self, point: Path) -> None:
        self._descriptor = _call(_OPEN_TREE, _AT_FDCWD, os.fsencode(point), _OPEN_TREE_CLONE | os.O_CLOEXEC)

    def attach(self, point: Path) -> None:
        _call(_MOVE_MOUNT, self._descriptor, b"", _AT_FDCWD, os.fsencode(point), _FROM_EMPTY_PATH)
        os.close(self._descriptor)

    def close(self) -> None:
        """Does not block."""
        _CLOSER.submit(os.close, self._descriptor)


def _call(*arguments: int | bytes) -> int:
    result = int(_libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))
    return checked(result, "moving a mount")
