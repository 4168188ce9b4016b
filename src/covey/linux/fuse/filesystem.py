"""Carries out FUSE requests on the directory below. The kernel has checked permissions, and keeps locks."""

import errno
import os
import stat
import sys
from bisect import bisect_right
from collections.abc import Callable
from itertools import count

from covey.linux.fuse import libc, protocol
from covey.linux.fuse.conditions import Conditions
from covey.linux.fuse.inodes import BLOCK, Inode, Inodes
from covey.linux.fuse.protocol import CREATE_IN, IO_IN, OPEN_OUT, TWO_U32, U32, U64, Op, Request, Set
from covey.linux.fuse.undo_log import UndoLog

#: The user of changes that are no pod's. They are never lost.
NOBODY = ""


class Filesystem:
    """Has a method for each `Op`, which takes the request and its user, and returns the reply's body."""

    def __init__(self, root: int, trash: int, conditions: Conditions) -> None:
        self.conditions = conditions
        self.inodes = Inodes(root)
        self.undo = UndoLog(self.inodes, trash)
        self.handlers: dict[int, Callable[[Request, str], bytes | None]] = {
            op: getattr(self, f"_{op.name.lower()}") for op in Op
        }
        self._handles = count(1)
        self._openers: dict[int, str] = {}
        self._listings: dict[int, list[tuple[bytes, int, int]]] = {}

    def writer_of(self, request: Request) -> str:
        """The user of a WRITE. Pages that several users may have mapped belong to none of them."""
        shared = request.is_writeback and len(self._inode(request).opens) > 1
        return NOBODY if shared else self._openers[U64.unpack_from(request.body)[0]]

    def _inode(self, request: Request) -> Inode:
        return self.inodes.known[request.node]

    def _attributes(self, inode: Inode) -> bytes:
        status = os.fstat(inode.fd)
        return protocol.attributes(status, inode.links(status))

    def _entry(self, inode: Inode) -> bytes:
        self.inodes.remember(inode)
        return protocol.entry_out(inode.number, self._attributes(inode))

    def _init(self, request: Request, user: str) -> bytes:
        return protocol.init_out(request.body)

    def _lookup(self, request: Request, user: str) -> bytes:
        return self._entry(self.inodes.find(self._inode(request), request.names()[0]))

    def _forget(self, request: Request, user: str) -> None:
        self.inodes.forget(request.node, *U64.unpack(request.body))

    def _batch_forget(self, request: Request, user: str) -> None:
        for number, lookups in protocol.TWO_U64.iter_unpack(request.body[8:]):
            self.inodes.forget(number, lookups)

    def _getattr(self, request: Request, user: str) -> bytes:
        return protocol.attr_out(self._attributes(self._inode(request)))

    def _setattr(self, request: Request, user: str) -> bytes:
        inode = self._inode(request)
        fields, size, atime, mtime, atime_ns, mtime_ns, mode, uid, gid = protocol.SETATTR_IN.unpack(
            request.body
        )
        if fields & Set.SIZE:
            self.undo.before_write(inode, user, size, sys.maxsize, erase=True)
            os.ftruncate(inode.data, size)
            self.undo.dropped(inode)
        if fields & (Set.UID | Set.GID):
            os.chown(inode.path, uid if fields & Set.UID else -1, gid if fields & Set.GID else -1)
        if fields & Set.MODE:
            os.chmod(inode.path, stat.S_IMODE(mode))
        if fields & (Set.ATIME | Set.MTIME):
            status = os.fstat(inode.fd)
            accessed = atime * 10**9 + atime_ns if fields & Set.ATIME else status.st_atime_ns
            modified = mtime * 10**9 + mtime_ns if fields & Set.MTIME else status.st_mtime_ns
            os.utime(inode.path, ns=(accessed, modified))
        return self._getattr(request, user)

    def _readlink(self, request: Request, user: str) -> bytes:
        return os.readlink(b"", dir_fd=self._inode(request).fd)

    def _statfs(self, request: Request, user: str) -> bytes:
        below = os.fstatvfs(self.inodes.root.fd)
        blocks, free = self.conditions.size // BLOCK, self.conditions.free(self.inodes.used) // BLOCK
        return protocol.STATFS_OUT.pack(
            blocks, free, free, below.f_files, below.f_ffree, BLOCK, below.f_namemax, BLOCK
        )

    # Names

    def _make(self, request: Request, user: str, name: bytes, make: Callable[[int], None]) -> Inode:
        directory = self._inode(request)
        if user != NOBODY:  # a container must be able to start on a full disk
            self._require_space(1)
        make(directory.fd)
        inode = self.inodes.find(directory, name)
        self._give_to_caller(request, inode)
        self.undo.created((directory, name), inode, user)
        return inode

    def _give_to_caller(self, request: Request, inode: Inode) -> None:
        inode.charge = 0
        status = os.fstat(inode.fd)
        gid = status.st_gid if os.fstat(self._inode(request).fd).st_mode & stat.S_ISGID else request.gid
        if (status.st_uid, status.st_gid) != (request.uid, gid):
            os.chown(inode.path, request.uid, gid)
            if status.st_mode & (stat.S_ISUID | stat.S_ISGID):  # which chown clears
                os.chmod(inode.path, stat.S_IMODE(status.st_mode))

    def _make_node(self, request: Request, user: str, mode: int, device: int = 0) -> Inode:
        name = request.names(CREATE_IN.size)[0]
        return self._make(request, user, name, lambda fd: os.mknod(name, mode, device, dir_fd=fd))

    def _mknod(self, request: Request, user: str) -> bytes:
        return self._entry(self._make_node(request, user, *CREATE_IN.unpack_from(request.body)))

    def _create(self, request: Request, user: str) -> bytes:
        inode = self._make_node(request, user, CREATE_IN.unpack_from(request.body)[1])
        return self._entry(inode) + self._new_handle(inode, user)

    def _tmpfile(self, request: Request, user: str) -> bytes:
        self._require_space(1)
        mode = CREATE_IN.unpack_from(request.body)[1]
        inode = self.inodes.adopt(os.open(self._inode(request).path, os.O_TMPFILE | os.O_RDWR, mode))
        self._give_to_caller(request, inode)
        self.inodes.remember(inode)
        # The kernel wants one link, which it then takes away.
        entry = protocol.entry_out(inode.number, protocol.attributes(os.fstat(inode.fd), 1))
        return entry + self._new_handle(inode, user)

    def _mkdir(self, request: Request, user: str) -> bytes:
        (mode,), name = U32.unpack_from(request.body), request.names(8)[0]
        return self._entry(self._make(request, user, name, lambda fd: os.mkdir(name, mode, dir_fd=fd)))

    def _symlink(self, request: Request, user: str) -> bytes:
        name, target, _ = request.names()
        return self._entry(self._make(request, user, name, lambda fd: os.symlink(target, name, dir_fd=fd)))

    def _link(self, request: Request, user: str) -> bytes:
        inode, directory = self.inodes.known[U64.unpack_from(request.body)[0]], self._inode(request)
        name = request.names(U64.size)[0]
        os.link(inode.path, name, dst_dir_fd=directory.fd, follow_symlinks=True)
        self.undo.created((directory, name), inode, user)
        return self._entry(inode)

    def _unlink(self, request: Request, user: str) -> bytes:
        self.undo.remove((self._inode(request), request.names()[0]), user)
        return b""

    _rmdir = _unlink

    def _rename(self, request: Request, user: str) -> bytes:
        return self._move(request, user, U64.unpack_from(request.body)[0], U64.size, self.undo.rename)

    def _rename2(self, request: Request, user: str) -> bytes:
        directory, flags = protocol.RENAME2_IN.unpack_from(request.body)
        if flags not in (libc.RENAME_NOREPLACE, libc.RENAME_EXCHANGE):  # the kernel has checked NOREPLACE
            raise OSError(errno.EINVAL, "unsupported flags")
        move = self.undo.exchange if flags == libc.RENAME_EXCHANGE else self.undo.rename
        return self._move(request, user, directory, protocol.RENAME2_IN.size, move)

    def _move(self, request: Request, user: str, to: int, offset: int, move: Callable[..., None]) -> bytes:
        old, new, _ = request.names(offset)
        move((self._inode(request), old), (self.inodes.known[to], new), user)
        return b""

    def _opendir(self, request: Request, user: str) -> bytes:
        return OPEN_OUT.pack(next(self._handles))

    def _readdir(self, request: Request, user: str) -> bytes:
        handle, offset, size, _, _ = IO_IN.unpack_from(request.body)
        if offset == 0 or handle not in self._listings:
            self._listings[handle] = _list(self._inode(request))
        return protocol.directory_entries(self._listings[handle][offset : offset + size // 32], offset, size)

    def _releasedir(self, request: Request, user: str) -> bytes:
        self._listings.pop(U64.unpack_from(request.body)[0], None)
        return b""

    def _fsyncdir(self, request: Request, user: str) -> bytes:
        directory = self._inode(request)
        fd = os.open(directory.path, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
        self.undo.synced(directory)
        return b""

    # Data

    def _new_handle(self, inode: Inode, user: str) -> bytes:
        handle = next(self._handles)
        self._openers[handle] = user
        inode.opens[user] += 1
        return OPEN_OUT.pack(handle)

    def _open(self, request: Request, user: str) -> bytes:
        return self._new_handle(self._inode(request), user)

    def _release(self, request: Request, user: str) -> bytes:
        inode, opener = self._inode(request), self._openers.pop(U64.unpack_from(request.body)[0])
        inode.opens[opener] -= 1
        if not inode.opens[opener]:
            del inode.opens[opener]
        self.undo.dropped(inode)
        return b""

    def _read(self, request: Request, user: str) -> bytes:
        _, offset, size, _, _ = IO_IN.unpack_from(request.body)
        return os.pread(self._inode(request).data, size, offset)

    def _write(self, request: Request, user: str) -> bytes:
        inode, (_, offset, size, _, flags) = self._inode(request), IO_IN.unpack_from(request.body)
        size = self._fitting(inode, offset, size)
        self.undo.before_write(inode, user, offset, offset + size)
        written = os.pwrite(inode.data, memoryview(request.body)[IO_IN.size :][:size], offset)
        self.inodes.recount(inode)
        if flags & os.O_DIRECT and flags & os.O_DSYNC:  # no FSYNC follows these
            os.fdatasync(inode.data)
            self.undo.synced(inode)
        return TWO_U32.pack(written, 0)

    def _fitting(self, inode: Inode, offset: int, size: int) -> int:
        """How much of a write there is room for."""
        free = self.conditions.free(self.inodes.used)
        if size + 2 * BLOCK <= free or inode.growth(offset, offset + size) <= free:
            return size
        ends = range(offset - offset % BLOCK + BLOCK, offset + size, BLOCK)
        if fitting := bisect_right(ends, free, key=lambda end: inode.growth(offset, end)):
            return ends[fitting - 1] - offset
        raise OSError(errno.ENOSPC, "the claim is full")

    def _require_space(self, size: int) -> None:
        if size > self.conditions.free(self.inodes.used):
            raise OSError(errno.ENOSPC, "the claim is full")

    def _fallocate(self, request: Request, user: str) -> bytes:
        inode, (_, offset, length, mode) = self._inode(request), protocol.FALLOCATE_IN.unpack(request.body)
        if not mode & libc.PUNCH_HOLE:
            self._require_space(inode.growth(offset, offset + length))
        erased = length if mode & (libc.PUNCH_HOLE | libc.ZERO_RANGE) else 0
        self.undo.before_write(inode, user, offset, offset + erased, erase=True)
        libc.fallocate(inode.data, mode, offset, length)
        self.inodes.recount(inode)
        return b""

    def _lseek(self, request: Request, user: str) -> bytes:
        _, offset, whence = protocol.LSEEK_IN.unpack(request.body)
        return U64.pack(os.lseek(self._inode(request).data, offset, whence))

    def _fsync(self, request: Request, user: str) -> bytes:
        inode, only_data = self._inode(request), U32.unpack_from(request.body, U64.size)[0] & 1
        (os.fdatasync if only_data else os.fsync)(inode.data)
        self.undo.synced(inode)
        return b""

    # Extended attributes

    def _setxattr(self, request: Request, user: str) -> bytes:
        name, _, value = request.body[TWO_U32.size :].partition(b"\0")
        os.setxattr(self._inode(request).path, name, value, TWO_U32.unpack_from(request.body)[1])
        return b""

    def _getxattr(self, request: Request, user: str) -> bytes:
        return _sized(request, os.getxattr(self._inode(request).path, request.names(TWO_U32.size)[0]))

    def _listxattr(self, request: Request, user: str) -> bytes:
        names = os.listxattr(self._inode(request).path)
        return _sized(request, b"".join(os.fsencode(name) + b"\0" for name in names))

    def _removexattr(self, request: Request, user: str) -> bytes:
        os.removexattr(self._inode(request).path, request.names()[0])
        return b""


def _sized(request: Request, value: bytes) -> bytes:
    """The value, or its size if the caller has no buffer yet."""
    (room,) = U32.unpack_from(request.body)
    if 0 < room < len(value):
        raise OSError(errno.ERANGE, "the buffer is too small")
    return value if room else TWO_U32.pack(len(value), 0)


def _list(directory: Inode) -> list[tuple[bytes, int, int]]:
    path = os.fsencode(directory.path)
    # Not lstat(".."), which can lead into the mount, where this process would wait for itself.
    statuses = [(name, os.fstat(directory.fd)) for name in (b".", b"..")]
    statuses += ((name, os.lstat(path + b"/" + name)) for name in os.listdir(path))
    return [(name, status.st_ino, status.st_mode) for name, status in statuses]
