"""The calls on files that Python does not wrap."""

import ctypes
import os

RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
PUNCH_HOLE, ZERO_RANGE = 2, 16
_libc = ctypes.CDLL(None, use_errno=True)


def exchange(first_directory: int, first: bytes, second_directory: int, second: bytes) -> None:
    _check(_libc.renameat2(first_directory, first, second_directory, second, RENAME_EXCHANGE))


def fallocate(fd: int, mode: int, offset: int, length: int) -> None:
    _check(_libc.fallocate(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
