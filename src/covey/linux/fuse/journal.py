"""Decides which changes to directories a power loss would undo. It does no I/O."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, TypeVar

_N = TypeVar("_N", bound=Hashable)
#: Shared by all moves of a directory to another parent: undoing only an earlier one could make a cycle.
_TREE_SHAPE = "tree shape"


class Kind(Enum):
    CREATE = auto()
    REMOVE = auto()
    RENAME = auto()
    EXCHANGE = auto()


@dataclass(eq=False, slots=True)
class Change(Generic[_N]):
    kind: Kind
    user: str
    #: (directory, name). A rename or an exchange has two: from and to.
    entries: tuple[tuple[_N, bytes], ...]
    #: The files that got a name.
    named: tuple[_N, ...] = ()
    #: The file that lost its name, and its name in the trash.
    removed: tuple[_N, bytes] | None = None
    moves_directory: bool = False
    #: The earlier changes that cannot be undone while this one stays.
    needs: list["Change[_N]"] = field(default_factory=list)
    needed: bool = False

    @property
    def keys(self) -> tuple[Hashable, ...]:
        return (*self.entries, _TREE_SHAPE) if self.moves_directory else self.entries


class Journal(Generic[_N]):
    """The unsynced changes, oldest first. Methods that settle some return them, for the trash to be emptied.

    A change is settled once a directory that it touches is synced, or another user builds on it. What it
    needs is settled with it. So the rest can always be undone, newest first, for each user alone.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pending: dict[Change[_N], None] = {}
        self._by_key: dict[Hashable, dict[Change[_N], None]] = {}
        self._by_directory: dict[_N, dict[Change[_N], None]] = {}
        self._by_file: dict[_N, dict[Change[_N], None]] = {}

    def record(self, change: Change[_N]) -> list[Change[_N]]:
        directories = [directory for directory, _ in change.entries]
        change.needs = [next(reversed(self._by_key[key])) for key in change.keys if key in self._by_key]
        change.needs += [creation for directory in directories for creation in self._creation(directory)]
        # A directory is renamed or removed together with its entries. etcd's first log file relies on it.
        for file in (*change.named, *(change.removed or ())[:1]):
            change.needs += self._by_directory.get(file, ())
        for earlier in change.needs:
            earlier.needed = True
        settled = self._settle(earlier for earlier in change.needs if earlier.user != change.user)
        for directory in directories:
            settled += self.written(directory, change.user)
        self._pending[change] = None
        for index, key in self._places(change):
            index.setdefault(key, {})[change] = None
        if len(self._pending) > self._limit:
            settled += self._settle([next(iter(self._pending))])
        return settled

    def cancel_creation(self, entry: tuple[_N, bytes], user: str) -> bool:
        """Forgets the user's unsynced creation of a file that it now unlinks, if nothing builds on it."""
        last = next(reversed(self._by_key.get(entry, {})), None)
        if last is None or last.kind is not Kind.CREATE or last.user != user or last.needed:
            return False
        self._forget(last)
        return True

    def synced(self, directory: _N) -> list[Change[_N]]:
        """A synced directory keeps its entries, and stays reachable, as on every Linux filesystem."""
        return self._settle([*self._by_directory.get(directory, ()), *self._creation(directory)])

    def written(self, file: _N, user: str) -> list[Change[_N]]:
        """A file that one user writes keeps the names that others gave it."""
        return self._settle(change for change in self._by_file.get(file, ()) if change.user != user)

    def keep(self, user: str | None) -> list[Change[_N]]:
        """Settles a user's changes, or everyone's."""
        return self._settle(change for change in self._pending if user in (None, change.user))

    def lose(self, user: str) -> list[Change[_N]]:
        """Forgets the user's changes, and returns them in the order in which to undo them."""
        lost = [change for change in reversed(self._pending) if change.user == user]
        for change in lost:
            self._forget(change)
        return lost

    def _creation(self, directory: _N) -> list[Change[_N]]:
        first = next(iter(self._by_file.get(directory, ())), None)
        return [first] if first and first.kind is Kind.CREATE else []

    def _settle(self, changes: Iterable[Change[_N]]) -> list[Change[_N]]:
        settled, queue = [], list(changes)
        while queue:
            if (change := queue.pop()) in self._pending:
                queue += change.needs
                self._forget(change)
                settled.append(change)
        return settled

    def _forget(self, change: Change[_N]) -> None:
        del self._pending[change]
        change.needs = []
        for index, key in self._places(change):
            del index[key][change]
            if not index[key]:
                del index[key]

    def _places(self, change: Change[_N]) -> list[tuple[dict[Any, dict[Change[_N], None]], Hashable]]:
        return [
            *((self._by_key, key) for key in change.keys),
            *((self._by_directory, directory) for directory in {entry[0] for entry in change.entries}),
            *((self._by_file, file) for file in change.named),
        ]
