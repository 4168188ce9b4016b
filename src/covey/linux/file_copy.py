"""Copies a file's content in the kernel: by reflink where the filesystem can, and always keeping holes."""

import errno
import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path

_FICLONE = 0x40049409
_MAX_SEND_BYTES = 1 << 30


def copy_file(
    source: str | Path, target: str | Path, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
) -> int:
    """Makes a new file of mode 0600, follows neither name if it is a link, and returns the size."""
    with ExitStack() as stack:
        stack.callback(os.close, content := os.open(source, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=src_dir_fd))
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        stack.callback(os.close, copy := os.open(target, flags, 0o600, dir_fd=dst_dir_fd))
        _copy_content(content, copy)
        return os.fstat(copy).st_size


def _copy_content(source: int, target: int) -> None:
    with suppress(OSError):
        fcntl.ioctl(target, _FICLONE, source)
        return
    size, end = os.fstat(source).st_size, 0
    while (start := _next_data(source, end)) is not None:
        end = os.lseek(source, start, os.SEEK_HOLE)
        os.lseek(target, start, os.SEEK_SET)
        while start < end and (sent := os.sendfile(target, source, start, min(end - start, _MAX_SEND_BYTES))):
            start += sent
    os.ftruncate(target, size)


def _next_data(descriptor: int, offset: int) -> int | None:
    try:
        return os.lseek(descriptor, offset, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return None
