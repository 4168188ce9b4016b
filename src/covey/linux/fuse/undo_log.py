"""Changes names in the directory below, and undoes what was not synced.

Every change goes through to that directory at once, and a file that loses its name waits in a trash outside
it. So whenever this process dies, the directory is one that a crash could have left, and no log is needed.
"""

import errno
import os
import resource
from collections.abc import Iterable
from itertools import count

from covey.linux.fuse.inodes import Inode, Inodes
from covey.linux.fuse.journal import Change, Journal, Kind
from covey.linux.fuse.libc import exchange
from covey.linux.fuse.undo_data import DataLog

Entry = tuple[Inode, bytes]
_MAX_UNSYNCED = 20_000


class UndoLog:
    def __init__(self, inodes: Inodes, trash: int) -> None:
        # Each unsynced change holds a few descriptors.
        limit = min(_MAX_UNSYNCED, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 8)
        self._inodes = inodes
        self._trash = inodes.adopt(trash)
        self._trash_names = (b"%d" % number for number in count())
        self._journal: Journal[Inode] = Journal(limit)
        self._data = DataLog(os.open("blocks", os.O_RDWR | os.O_CREAT, 0o600, dir_fd=trash), limit)

    def before_write(self, inode: Inode, user: str, start: int, end: int, *, erase: bool = False) -> None:
        self._discard(self._journal.written(inode, user))
        (self._data.before_erase if erase else self._data.before_write)(inode, user, start, end)

    def created(self, entry: Entry, inode: Inode, user: str) -> None:
        self._record(Change(Kind.CREATE, user, (entry,), (inode,)))

    def remove(self, entry: Entry, user: str) -> None:
        inode = self._inodes.find(*entry)
        _require_empty(inode)
        if not inode.is_directory and self._journal.cancel_creation(entry, user):
            _unlink(entry, inode)
            self.dropped(inode)
        else:
            name = next(self._trash_names)
            _rename(entry, (self._trash, name))
            inode.trashed += 1
            self._record(Change(Kind.REMOVE, user, (entry,), removed=(inode, name)))

    def rename(self, source: Entry, target: Entry, user: str) -> None:
        inode, removed = self._inodes.find(*source), None
        try:
            replaced = self._inodes.find(*target)
        except FileNotFoundError:
            _rename(source, target)
        else:
            _require_empty(replaced)
            removed = replaced, next(self._trash_names)
            _replace(source, target, replaced, spare=(self._trash, removed[1]))
            replaced.trashed += 1
        moves = inode.is_directory and source[0] is not target[0]
        self._record(Change(Kind.RENAME, user, (source, target), (inode,), removed, moves))

    def exchange(self, first: Entry, second: Entry, user: str) -> None:
        both = self._inodes.find(*first), self._inodes.find(*second)
        _exchange(first, second)
        moves = any(inode.is_directory for inode in both) and first[0] is not second[0]
        self._record(Change(Kind.EXCHANGE, user, (first, second), both, None, moves))

    def synced(self, inode: Inode) -> None:
        if inode.is_directory:
            self._discard(self._journal.synced(inode))
        else:
            self._data.synced(inode)

    def dropped(self, inode: Inode) -> None:
        """Updates the space and the log after a file was closed or lost a name, perhaps its last."""
        self._inodes.recount(inode)
        if not inode.opens:
            inode.close_data()
            if not os.fstat(inode.fd).st_nlink:
                self._data.synced(inode)

    def keep(self, user: str | None = None) -> None:
        """Counts a user's changes as synced, or everyone's."""
        self._data.keep(user)
        self._discard(self._journal.keep(user))

    def lose(self, user: str) -> tuple[set[Inode], set[Entry]]:
        """Undoes the user's unsynced changes. Returns the files and the names that this changed."""
        inodes, entries = set(self._data.lose(user)), set[Entry]()
        for change in self._journal.lose(user):
            self._undo(change)
            entries.update(change.entries)
            inodes.update(_touched(change))
        for inode in inodes:
            self.dropped(inode)
        return inodes, entries

    def _undo(self, change: Change[Inode]) -> None:
        first, last = change.entries[0], change.entries[-1]
        if change.removed:
            inode, name = change.removed
            if change.kind is Kind.REMOVE:
                _rename((self._trash, name), first)
            else:
                _replace((self._trash, name), last, change.named[0], spare=first)
            inode.trashed -= 1
        elif change.kind is Kind.CREATE:
            _unlink(first, change.named[0])
        elif change.kind is Kind.RENAME:
            _rename(last, first)
        else:
            _exchange(first, last)

    def _record(self, change: Change[Inode]) -> None:
        for inode in _touched(change):
            self._inodes.recount(inode)
        self._discard(self._journal.record(change))

    def _discard(self, settled: Iterable[Change[Inode]]) -> None:
        for inode, name in (change.removed for change in settled if change.removed):
            _unlink((self._trash, name), inode)
            inode.trashed -= 1
            self.dropped(inode)


def _touched(change: Change[Inode]) -> list[Inode]:
    removed = [change.removed[0]] if change.removed else []
    return [*change.named, *removed, *(directory for directory, _ in change.entries)]


def _require_empty(inode: Inode) -> None:
    if inode.is_directory:
        with os.scandir(inode.path) as entries:
            if any(entries):
                raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY))


def _replace(source: Entry, target: Entry, replaced: Inode, *, spare: Entry) -> None:
    """Renames over `replaced`, which moves to `spare`. At no moment does the target's name lack a file."""
    if replaced.is_directory:
        _rename(target, spare)
    else:
        os.link(target[1], spare[1], src_dir_fd=target[0].fd, dst_dir_fd=spare[0].fd, follow_symlinks=False)
    try:
        _rename(source, target)
    except OSError:
        if replaced.is_directory:
            _rename(spare, target)
        else:
            _unlink(spare, replaced)
        raise


def _rename(source: Entry, target: Entry) -> None:
    os.rename(source[1], target[1], src_dir_fd=source[0].fd, dst_dir_fd=target[0].fd)


def _exchange(first: Entry, second: Entry) -> None:
    exchange(first[0].fd, first[1], second[0].fd, second[1])


def _unlink(entry: Entry, inode: Inode) -> None:
    (os.rmdir if inode.is_directory else os.unlink)(entry[1], dir_fd=entry[0].fd)
