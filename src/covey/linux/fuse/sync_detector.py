"""Notices sync(2) and syncfs(2), which the kernel does not pass on to a FUSE server.

What it does pass on is the dirty pages that they write back. So a child process keeps a page of a hidden file
dirty, and the arrival of that page means a sync. The server cannot map the page itself: if it were killed, it
would wait for its own answer.
"""

import errno
import mmap
import os
import select
import socket
import time

from covey.linux.fuse import protocol
from covey.linux.fuse.protocol import Op, Request
from covey.linux.syscalls import sync_filesystem

_FILES = {b".covey-sync-0": 1 << 62, b".covey-sync-1": (1 << 62) + 1}
#: The kernel writes a page back by itself after 30 s, so the two files take turns well before that.
_TURN_SECONDS = 5
#: How long changes wait for the page to be dirty again.
_REARM_SECONDS = 1


class SyncDetector:
    def __init__(self, mountpoint: str) -> None:
        """Forks. Call it before /dev/fuse is opened, so that the child cannot keep the connection alive."""
        self.channel, theirs = socket.socketpair()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.closerange(0, theirs.fileno())
                os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
                _keep_a_page_dirty(mountpoint, theirs)
            finally:
                os._exit(0)
        theirs.close()
        self._unanswered = 0
        #: While it is not armed, changes wait until this time. Those that then go on must count as synced.
        self.wait_until = 0.0

    @property
    def armed(self) -> bool:
        return not self._unanswered

    def arm(self) -> None:
        self._unanswered += 1
        self.wait_until = time.monotonic() + _REARM_SECONDS
        self.channel.send(b"?")

    def on_answer(self) -> None:
        if not self.channel.recv(1):
            raise RuntimeError("the process that watches for sync(2) has ended")
        self._unanswered -= 1

    def owns(self, request: Request) -> bool:
        if request.op == Op.LOOKUP:
            return request.pid == self._pid and request.names()[0] in _FILES
        return request.node >= 1 << 62 and request.op != Op.FORGET

    def answer(self, request: Request) -> bytes:
        """Serves the hidden files. A sync leaves the detector unarmed."""
        node = _FILES[request.names()[0]] if request.op == Op.LOOKUP else request.node
        attributes = protocol.private_file_attributes(node, mmap.PAGESIZE)
        match request.op:
            case Op.LOOKUP:
                return protocol.entry_out(node, attributes, cached=False)
            case Op.GETATTR | Op.SETATTR:
                return protocol.attr_out(attributes)
            case Op.OPEN:
                return protocol.OPEN_OUT.pack(0)
            case Op.READ:
                return bytes(mmap.PAGESIZE)
            case Op.WRITE:
                if request.body[protocol.IO_IN.size]:
                    self.arm()
                return protocol.TWO_U32.pack(mmap.PAGESIZE, 0)
            case Op.FSYNC | Op.RELEASE:
                return b""
        raise OSError(errno.EOPNOTSUPP, "not for this file")


def _keep_a_page_dirty(mountpoint: str, server: socket.socket) -> None:
    """A page that starts with 1 means a sync. One that this process writes back itself starts with 0."""
    if not server.recv(1, socket.MSG_PEEK):
        return
    files = [os.open(os.path.join(os.fsencode(mountpoint), name), os.O_RDWR) for name in _FILES]
    dirty, clean = (mmap.mmap(fd, mmap.PAGESIZE) for fd in files)
    while True:
        if not select.select([server], [], [], _TURN_SECONDS)[0]:
            dirty, clean = clean, dirty
            dirty[0], clean[0] = 1, 0
            clean.flush()
        elif server.recv(1):
            dirty[0] = 0
            sync_filesystem(f"/proc/self/fd/{files[0]}")  # waits for the other pages of the sync
            dirty.flush()
            dirty[0] = 1
            server.send(b"!")
        else:
            return
