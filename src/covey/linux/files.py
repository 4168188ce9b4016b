"""Writes files so that a crash or a full disk leaves the old one or the new one, whole."""

import os
from pathlib import Path

_FULL_BYTES = 1 << 20
_FULL_INODES = 16


def write_atomically(path: Path, data: bytes) -> None:
    """Replaces a file in one step. Only its owner can read it."""
    temporary = path.with_name(f".{path.name}.new")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
    temporary.replace(path)


def sync_directory(path: Path) -> None:
    """Makes the names in a directory survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def explain_full_disk(path: Path) -> str | None:
    """Says which disk is full, if the one that holds `path` is. SQLite's errors often do not."""
    existing = [each for each in (path, *path.parents) if os.path.exists(each)]
    disk = os.statvfs(existing[0])
    free = disk.f_bavail * disk.f_frsize
    if disk.f_blocks and free < _FULL_BYTES:
        left = f"{free // 1024} KiB"
    elif disk.f_files and disk.f_favail < _FULL_INODES:
        left = f"{disk.f_favail} inodes"
    else:
        return None
    mount_point = next(filter(os.path.ismount, existing), "/")
    return f"the disk at {mount_point} is full ({left} free): free some space, and run the command again"
