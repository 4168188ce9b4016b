"""The SQLite file, which takes etcd's place. As in kine, a row's id is its revision. Unlike in kine, a write
deletes the object's previous row, so there is nothing to compact."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from covey.api.errors import CoveyError

FORMAT_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE objects (revision INTEGER PRIMARY KEY, resource TEXT NOT NULL, body BLOB NOT NULL);
-- A deletion leaves no row above, so its revision is kept here.
CREATE TABLE last_deletion (revision INTEGER NOT NULL);
INSERT INTO last_deletion VALUES (1);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = FAST;
PRAGMA journal_size_limit = 8388608;
"""

_CORRUPTION = ("SQLITE_CORRUPT", "SQLITE_NOTADB")

OnCommit = Callable[[sqlite3.Error | None], None]


class StoreDamaged(CoveyError):
    def __init__(self, path: Path, problem: object) -> None:
        super().__init__(f"the store {path} is damaged: {problem}")


class Row(NamedTuple):
    """One write. `supersedes` is the revision of the object's previous row, if it has one."""

    revision: int
    resource_id: str
    body: bytes | None  # None for a deletion
    supersedes: int | None


class SqliteLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = _open(path)
        self._loop = asyncio.get_running_loop()
        self._commits: SimpleQueue[OnCommit | None] = SimpleQueue()
        self._commit_thread = threading.Thread(target=self._run_commits, name="covey-sync", daemon=True)
        self._commit_thread.start()

    def revision(self) -> int:
        """The revision of the last committed write."""
        query = "SELECT max(revision, (SELECT coalesce(max(revision), 0) FROM objects)) FROM last_deletion"
        return int(self._db.execute(query).fetchone()[0])

    def read(self) -> Iterator[tuple[str, bytes]]:
        """The resource id and the JSON of every stored object."""
        return self._db.execute("SELECT resource, body FROM objects")

    def append(self, rows: Sequence[Row], done: OnCommit) -> None:
        """Write all the rows or none, then call `done` on the event loop. Only one append may be in progress.

        The statements only touch SQLite's page cache, so they run on the loop: in a thread, each row would
        wait for the GIL. The commit, which writes and syncs, runs in the thread."""
        try:
            self._db.execute("BEGIN")
            for revision, resource_id, body, supersedes in rows:
                if supersedes is not None:
                    self._db.execute("DELETE FROM objects WHERE revision = ?", (supersedes,))
                if body is not None:
                    self._db.execute("INSERT INTO objects VALUES (?, ?, ?)", (revision, resource_id, body))
            if rows[-1].body is None:
                self._db.execute("UPDATE last_deletion SET revision = ?", (rows[-1].revision,))
        except sqlite3.Error as error:
            self._loop.call_soon(done, self._roll_back(error))
        else:
            self._commits.put(done)

    def close(self) -> None:
        self._commits.put(None)
        self._commit_thread.join()
        self._db.close()

    def _run_commits(self) -> None:
        while done := self._commits.get():
            failure = None
            try:
                self._db.commit()
            except sqlite3.Error as error:
                failure = self._roll_back(error)
            self._loop.call_soon_threadsafe(done, failure)

    def _roll_back(self, cause: sqlite3.Error) -> sqlite3.Error:
        """Roll back, and return the error to report."""
        try:
            self._db.rollback()
        except sqlite3.Error as error:
            return error
        return cause


def require_store(path: Path) -> None:
    """Raise StoreDamaged if the store is missing or damaged. `SqliteLog` would make a new one."""
    # SQLite would delete the write-ahead log of an empty file.
    if not path.exists() or not path.stat().st_size:
        raise StoreDamaged(path, "it is empty" if path.exists() else "it is missing")
    _open(path, create=False).close()


def _open(path: Path, *, create: bool = True) -> sqlite3.Connection:
    try:
        path.touch(mode=0o600)
        db = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        raise CoveyError(f"cannot open the store {path}: {error}") from None
    try:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            problem = f"it has format {version}, and this covey reads format {FORMAT_VERSION}; upgrade covey"
            raise CoveyError(f"cannot open the store {path}: {problem}")
        if not create:
            _verify(db, path, version)
        db.executescript(_SETTINGS + ("" if version else _SCHEMA))
    except sqlite3.Error as error:
        db.close()
        if error.sqlite_errorname in _CORRUPTION:
            raise StoreDamaged(path, error) from None
        problem = "another process is using it" if error.sqlite_errorname == "SQLITE_BUSY" else str(error)
        raise CoveyError(f"cannot open the store {path}: {problem}") from None
    except CoveyError:
        db.close()
        raise
    return db


def _verify(db: sqlite3.Connection, path: Path, version: int) -> None:
    if not version:
        raise StoreDamaged(path, "it holds no cluster")
    # A damaged page can silently hide rows, and the garbage collector would delete what they owned.
    if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise StoreDamaged(path, verdict.splitlines()[-1])
