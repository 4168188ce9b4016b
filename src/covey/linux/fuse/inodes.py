"""The files of the directory below that the kernel or the undo log refers to, and the space that all use."""

import errno
import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from weakref import WeakValueDictionary

from covey.linux.fuse.protocol import ROOT

BLOCK = 4096


class Inode:
    """Holds a file by a descriptor, so that it is found whatever becomes of its names."""

    def __init__(self, number: int, fd: int, status: os.stat_result) -> None:
        self.number = number
        self.fd = fd
        self.path = f"/proc/self/fd/{fd}"
        self.is_directory = stat.S_ISDIR(status.st_mode)
        self.lookups = 0
        #: How many times each user has it open.
        self.opens: Counter[str] = Counter()
        #: How many of its links are in the trash.
        self.trashed = 0
        #: The bytes that count against the capacity.
        self.charge = status.st_blocks * 512
        self._data: int | None = None

    def __del__(self) -> None:
        self.close_data()
        os.close(self.fd)

    @property
    def data(self) -> int:
        """A descriptor that reads and writes a regular file."""
        if self._data is None:
            self._data = os.open(self.path, os.O_RDWR)
        return self._data

    def close_data(self) -> None:
        if self._data is not None:
            os.close(self._data)
            self._data = None

    def links(self, status: os.stat_result) -> int:
        return 0 if self.is_directory and self.trashed else max(0, status.st_nlink - self.trashed)

    def extents(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The parts of a range that are not holes."""
        while start < end:
            try:
                start = os.lseek(self.data, start, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            hole = os.lseek(self.data, start, os.SEEK_HOLE)
            if start < end:
                yield start, min(hole, end)
            start = hole

    def growth(self, start: int, end: int) -> int:
        """The bytes that filling a range would allocate."""
        status = os.fstat(self.fd)
        start, end, allocated = start - start % BLOCK, _round_up(end), status.st_blocks * 512
        if allocated >= status.st_size:  # it has no holes, though preallocated space would look like one
            return max(0, end - max(start, _round_up(status.st_size)))
        return end - start - sum(_round_up(b) - a for a, b in self.extents(start, end))


class Inodes:
    def __init__(self, root: int) -> None:
        status = os.fstat(root)
        self.root = Inode(ROOT, root, status)
        self.used = _disk_usage(self.root.path)
        #: Those that the kernel knows, by the number that it knows them by.
        self.known = {ROOT: self.root}
        self._by_identity: WeakValueDictionary[tuple[int, int], Inode] = WeakValueDictionary()
        self._numbers = count(ROOT + 1)

    def find(self, directory: Inode, name: bytes) -> Inode:
        return self.adopt(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=directory.fd))

    def adopt(self, fd: int) -> Inode:
        status = os.fstat(fd)
        if inode := self._by_identity.get((status.st_dev, status.st_ino)):
            os.close(fd)
        else:
            inode = self._by_identity[status.st_dev, status.st_ino] = Inode(next(self._numbers), fd, status)
        return inode

    def remember(self, inode: Inode) -> None:
        inode.lookups += 1
        self.known[inode.number] = inode

    def forget(self, number: int, lookups: int) -> None:
        if number != ROOT and (inode := self.known.get(number)):
            inode.lookups -= lookups
            if inode.lookups <= 0:
                del self.known[number]

    def recount(self, inode: Inode) -> None:
        """Brings `used` up to date with a file, which takes space while it has a name or is open."""
        status = os.fstat(inode.fd)
        charge = status.st_blocks * 512 if inode.opens or inode.links(status) else 0
        self.used += charge - inode.charge
        inode.charge = charge


def _round_up(size: int) -> int:
    return size + -size % BLOCK


def _disk_usage(root: str) -> int:
    blocks, directories = {0: os.stat(root).st_blocks}, [root]
    while directories:
        with suppress(OSError), os.scandir(directories.pop()) as entries:
            for entry in entries:
                blocks[entry.inode()] = entry.stat(follow_symlinks=False).st_blocks
                if entry.is_dir(follow_symlinks=False):
                    directories.append(entry.path)
    return 512 * sum(blocks.values())
