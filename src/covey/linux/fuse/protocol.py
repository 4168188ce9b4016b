"""The messages of FUSE 7.33, as in linux/fuse.h. Linux 5.11 and later speak it."""

import os
import stat
from collections.abc import Iterable
from enum import IntEnum
from struct import Struct
from typing import NamedTuple

ROOT = 1
MAX_WRITE = 1 << 20
#: How long the kernel may cache a name or attributes, and so how late it sees a change made from the host.
_CACHE_SECONDS = 1


class Op(IntEnum):
    LOOKUP = 1
    FORGET = 2
    GETATTR = 3
    SETATTR = 4
    READLINK = 5
    SYMLINK = 6
    MKNOD = 8
    MKDIR = 9
    UNLINK = 10
    RMDIR = 11
    RENAME = 12
    LINK = 13
    OPEN = 14
    READ = 15
    WRITE = 16
    STATFS = 17
    RELEASE = 18
    FSYNC = 20
    SETXATTR = 21
    GETXATTR = 22
    LISTXATTR = 23
    REMOVEXATTR = 24
    INIT = 26
    OPENDIR = 27
    READDIR = 28
    RELEASEDIR = 29
    FSYNCDIR = 30
    CREATE = 35
    BATCH_FORGET = 42
    FALLOCATE = 43
    RENAME2 = 45
    LSEEK = 46
    TMPFILE = 51


class Set(IntEnum):
    """The fields that a SETATTR changes."""

    MODE = 1
    UID = 2
    GID = 4
    SIZE = 8
    ATIME = 16
    MTIME = 32


_WRITE_CACHE = 1
_IN_HEADER = Struct("IIQQIII4x")
_OUT_HEADER = Struct("IiQ")
_ATTR = Struct("QQQqqqIIIIIIIII4x")
_ENTRY_OUT = Struct("QQQQ8x")
_ATTR_OUT = Struct("Q8x")
_DIRENT = Struct("QQII")
_INIT_OUT = Struct("IIIIHHIIH34x")

U32, U64 = Struct("I"), Struct("Q")
TWO_U32, TWO_U64 = Struct("II"), Struct("QQ")
#: handle, offset, size, write flags, open flags
IO_IN = Struct("QQII8xI4x")
#: fields, size, atime, mtime, their nanoseconds, mode, uid, gid
SETATTR_IN = Struct("I12xQ8xqq8xII4xI4xII4x")
#: open flags and mode for CREATE and TMPFILE; mode and device for MKNOD
CREATE_IN = Struct("II8x")
#: new directory, flags
RENAME2_IN = Struct("QI4x")
#: handle, offset, length, mode
FALLOCATE_IN = Struct("QQQI4x")
#: handle, offset, whence
LSEEK_IN = Struct("QqI4x")
OPEN_OUT = Struct("Q8x")
#: blocks, free, available, inodes, free inodes, block size, longest name, fragment size
STATFS_OUT = Struct("QQQQQIII28x")

_ASYNC_READ, _BIG_WRITES, _PARALLEL_DIROPS, _MAX_PAGES, _KILLPRIV_V2 = (1 << n for n in (0, 5, 18, 22, 28))
# Locks are left out, so the kernel keeps them. KILLPRIV_V2 saves a GETXATTR before each write: the
# filesystem below clears set-id bits and capabilities itself.
_FEATURES = _ASYNC_READ | _BIG_WRITES | _PARALLEL_DIROPS | _MAX_PAGES | _KILLPRIV_V2
_INVALIDATE_INODE, _INVALIDATE_ENTRY = 2, 3


class Request(NamedTuple):
    op: int
    unique: int
    node: int
    uid: int
    gid: int
    #: The calling thread, or 0 for the kernel.
    pid: int
    body: bytes

    @property
    def is_writeback(self) -> bool:
        """Whether it writes mapped pages, which the kernel does for no process in particular."""
        return self.op == Op.WRITE and bool(IO_IN.unpack_from(self.body)[3] & _WRITE_CACHE)

    def names(self, offset: int = 0) -> list[bytes]:
        return self.body[offset:].split(b"\0")


def parse_request(message: memoryview) -> Request:
    _, op, unique, node, uid, gid, pid = _IN_HEADER.unpack_from(message)
    return Request(op, unique, node, uid, gid, pid, bytes(message[_IN_HEADER.size :]))


def reply(unique: int, body: bytes = b"", error: int = 0) -> bytes:
    return _OUT_HEADER.pack(_OUT_HEADER.size + len(body), -error, unique) + body


def init_out(body: bytes) -> bytes:
    readahead, offered = TWO_U32.unpack_from(body, 8)
    return _INIT_OUT.pack(7, 33, readahead, offered & _FEATURES, 64, 48, MAX_WRITE, 1, MAX_WRITE // 4096)


def attributes(status: os.stat_result, links: int) -> bytes:
    atime, mtime, ctime = (
        divmod(time, 10**9) for time in (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)
    )
    times = atime[0], mtime[0], ctime[0], atime[1], mtime[1], ctime[1]
    rest = status.st_mode, links, status.st_uid, status.st_gid, status.st_rdev, status.st_blksize
    return _ATTR.pack(status.st_ino, status.st_size, status.st_blocks, *times, *rest)


def private_file_attributes(node: int, size: int) -> bytes:
    return _ATTR.pack(node, size, 0, *[0] * 6, stat.S_IFREG | 0o600, 1, 0, 0, 0, size)


def entry_out(node: int, attrs: bytes, *, cached: bool = True) -> bytes:
    return _ENTRY_OUT.pack(node, 0, _CACHE_SECONDS if cached else 0, _CACHE_SECONDS) + attrs


def attr_out(attrs: bytes) -> bytes:
    return _ATTR_OUT.pack(_CACHE_SECONDS) + attrs


def directory_entries(entries: Iterable[tuple[bytes, int, int]], offset: int, size: int) -> bytes:
    """Packs as many (name, inode, mode) as fit in `size`. The first of them is number `offset`."""
    packed = bytearray()
    for following, (name, inode, mode) in enumerate(entries, offset + 1):
        entry = _DIRENT.pack(inode, following, len(name), mode >> 12) + name + bytes(-len(name) % 8)
        if len(packed) + len(entry) > size:
            break
        packed += entry
    return bytes(packed)


def invalidate_inode(node: int) -> bytes:
    return reply(0, U64.pack(node) + TWO_U64.pack(0, 0), -_INVALIDATE_INODE)


def invalidate_entry(directory: int, name: bytes) -> bytes:
    return reply(0, U64.pack(directory) + TWO_U32.pack(len(name), 0) + name + b"\0", -_INVALIDATE_ENTRY)
