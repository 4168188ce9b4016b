"""Decides which requests a faulty disk delays or fails. It does no I/O."""

import errno
from dataclasses import dataclass

from covey.linux.fuse.protocol import Op

CREATES = frozenset({Op.CREATE, Op.TMPFILE, Op.MKNOD, Op.MKDIR, Op.SYMLINK})
CHANGES = CREATES | {Op.WRITE, Op.FALLOCATE, Op.SETATTR, Op.SETXATTR, Op.REMOVEXATTR}
CHANGES |= {Op.LINK, Op.UNLINK, Op.RMDIR, Op.RENAME, Op.RENAME2}
SYNCS = frozenset({Op.FSYNC, Op.FSYNCDIR})
TRANSFERS = SYNCS | {Op.READ, Op.WRITE}
_NEED_SPACE = CREATES | SYNCS | {Op.WRITE, Op.FALLOCATE}
#: The requests that each of these errors fails. Any other error fails every change and transfer.
_FAILED_BY = {errno.ENOSPC: _NEED_SPACE, errno.EDQUOT: _NEED_SPACE, errno.EROFS: CHANGES | SYNCS}


@dataclass(frozen=True, slots=True)
class Conditions:
    #: The capacity in bytes.
    size: int
    full: bool = False
    #: Seconds that each read, write and sync waits.
    delay: float = 0
    error: int = 0

    def error_for(self, op: int) -> int:
        return self.error if self.error and op in _FAILED_BY.get(self.error, CHANGES | TRANSFERS) else 0

    def delay_for(self, op: int) -> float:
        return self.delay if op in TRANSFERS else 0

    def free(self, used: int) -> int:
        return 0 if self.full else max(0, self.size - used)
