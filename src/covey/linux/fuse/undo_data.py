"""Keeps the synced content of the blocks that have been written since, so that it can be put back."""

import errno
import os
from dataclasses import dataclass, field

from covey.linux.fuse.inodes import BLOCK, Inode

_ZEROS = bytes(BLOCK)


@dataclass(slots=True)
class _Unsynced:
    user: str
    synced_size: int
    #: Where in the log each overwritten block is, by its offset in the file. None is a block of zeros.
    saved: dict[int, int | None] = field(default_factory=dict)


class DataLog:
    """One user at a time has unsynced data in a file. As over NFS, the next writer flushes the last one's."""

    def __init__(self, log: int, limit: int) -> None:
        self._log = log
        self._limit = limit
        self._files: dict[Inode, _Unsynced] = {}
        self._free: list[int] = []
        self._end = 0

    def before_write(self, inode: Inode, user: str, start: int, end: int) -> None:
        unsynced = self._files.get(inode)
        if unsynced is None or unsynced.user != user:
            self.synced(inode)
            if len(self._files) >= self._limit:
                self.synced(next(iter(self._files)))
            unsynced = self._files[inode] = _Unsynced(user, os.fstat(inode.fd).st_size)
        for offset in range(start - start % BLOCK, min(end, unsynced.synced_size), BLOCK):
            if offset not in unsynced.saved:
                unsynced.saved[offset] = self._save(os.pread(inode.data, BLOCK, offset).ljust(BLOCK, b"\0"))

    def before_erase(self, inode: Inode, user: str, start: int, end: int) -> None:
        """Like `before_write`, for a change that leaves zeros or nothing, and so leaves holes as they are."""
        self.before_write(inode, user, 0, 0)
        for extent in inode.extents(start, min(end, self._files[inode].synced_size)):
            self.before_write(inode, user, *extent)

    def synced(self, inode: Inode) -> None:
        if unsynced := self._files.pop(inode, None):
            self._free += (place for place in unsynced.saved.values() if place is not None)

    def keep(self, user: str | None) -> None:
        """Counts a user's writes as synced, or everyone's."""
        for inode in self._written_by(user):
            self.synced(inode)

    def lose(self, user: str) -> list[Inode]:
        """Undoes the user's writes, and returns the files that they were to."""
        inodes = self._written_by(user)
        for inode in inodes:
            unsynced = self._files[inode]
            os.ftruncate(inode.data, unsynced.synced_size)
            for offset, place in unsynced.saved.items():
                block = _ZEROS if place is None else os.pread(self._log, BLOCK, place)
                _write_whole(inode.data, block[: unsynced.synced_size - offset], offset)
            inode.close_data()
            self.synced(inode)
        return inodes

    def _written_by(self, user: str | None) -> list[Inode]:
        return [inode for inode, unsynced in self._files.items() if user in (None, unsynced.user)]

    def _save(self, block: bytes) -> int | None:
        if block == _ZEROS:
            return None
        if not self._free:
            self._free.append(self._end)
            self._end += BLOCK
        _write_whole(self._log, block, self._free[-1])
        return self._free.pop()


def _write_whole(fd: int, data: bytes, offset: int) -> None:
    if os.pwrite(fd, data, offset) < len(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
