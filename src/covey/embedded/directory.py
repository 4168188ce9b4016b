"""The files in a cluster's directory, and the lock that tells whether a cluster is running there."""

import errno
import fcntl
import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from covey.api.errors import CoveyError
from covey.embedded.settings import Settings
from covey.linux.files import write_atomically
from covey.linux.process_identity import ProcessIdentity

_MAX_PATH_BYTES = 495  # SQLite allows 512 for DIR/store.db-journal
_UNOWNED_SHOWN = 5


class Lock(IntEnum):
    """The bytes of covey.lock. Open-file-description locks can be tested without being taken, and from
    another PID namespace."""

    #: Held by every process of the cluster, and by a purge.
    RUNNING = 0
    #: Held by the launcher, and once that has detached, by the cluster until it begins to stop.
    WANTED = 1

    def request(self, kind: int = fcntl.F_WRLCK) -> bytes:
        return struct.pack("hhqqi4x", kind, os.SEEK_SET, self, 1, 0)


@dataclass(frozen=True, slots=True)
class ClusterDirectory:
    path: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str] | None) -> "ClusterDirectory":
        """Resolve `--dir`, which defaults to $COVEY_DIR and then to ./.covey."""
        # pathlib would raise RuntimeError for an unknown `~user` or a symlink loop.
        named = os.path.expanduser(path or os.environ.get("COVEY_DIR") or ".covey")
        return cls(Path(os.path.realpath(named)))

    @property
    def kubeconfig(self) -> Path:
        return self.path / "kubeconfig"

    @property
    def pid_file(self) -> Path:
        return self.path / "covey.pid"

    @property
    def log(self) -> Path:
        return self.path / "covey.log"

    @property
    def store(self) -> Path:
        return self.path / "store.db"

    @property
    def lock_file(self) -> Path:
        return self.path / "covey.lock"

    @property
    def purge_marker(self) -> Path:
        return self.path / "covey.purging"

    @property
    def unowned_list(self) -> Path:
        return self.path / "unowned.txt"

    @property
    def killed_list(self) -> Path:
        return self.path / "killed.txt"

    @property
    def host_record(self) -> Path:
        return self.path / "host.json"

    @property
    def _settings_file(self) -> Path:
        return self.path / "settings.json"

    def has_cluster(self) -> bool:
        """Return whether a cluster was ever started here, whether or not it is running now."""
        return os.path.exists(self.lock_file) or os.path.exists(self.purge_marker)

    def prepare(self) -> None:
        if (length := len(os.fsencode(self.path))) > _MAX_PATH_BYTES:
            raise CoveyError(
                f"the path of the cluster's directory is too long: {length} bytes, and the store allows "
                f"{_MAX_PATH_BYTES}. Pass a shorter --dir"
            )
        self.require_no_purge()
        # `down --purge` removes the whole directory, so it must hold nothing of the user's.
        names = set(os.listdir(self.path)) if self.path.exists() else set()
        lost_its_lock = names >= {self.store.name, self.kubeconfig.name, self.log.name}
        if names and not self.has_cluster() and not lost_its_lock:
            raise CoveyError(f"{self.path} holds other files: give covey an empty directory of its own")
        self.path.mkdir(parents=True, exist_ok=True)
        self.path.chmod(0o700)
        self.lock_file.touch()

    def require_no_purge(self) -> None:
        if self.purge_marker.exists():
            raise CoveyError(f"{self.path} is partly removed: finish that with `covey down --purge`")

    def try_lock(self) -> int | None:
        """Return a descriptor that holds the lock until every copy is closed, or None if it is taken."""
        descriptor = os.open(self.lock_file, os.O_RDWR)
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, Lock.RUNNING.request())
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return None
        return descriptor

    def mark_wanted(self) -> int:
        """Return a descriptor that shares `Lock.WANTED`, which an earlier run's launcher may still hold."""
        descriptor = os.open(self.lock_file, os.O_RDONLY)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, Lock.WANTED.request(fcntl.F_RDLCK))
        return descriptor

    def is_locked(self, lock: Lock) -> bool:
        try:
            file = self.lock_file.open("rb")
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
                return False
            raise
        with file:
            holder = fcntl.fcntl(file, fcntl.F_OFD_GETLK, lock.request())
        return bool(struct.unpack_from("h", holder)[0] != fcntl.F_UNLCK)

    def was_replaced(self, lock: int) -> bool:
        """Return whether the directory that `lock` was taken in has been removed or moved since."""
        try:
            return not os.path.samestat(os.fstat(lock), self.lock_file.stat())
        except OSError as error:
            return error.errno in (errno.ENOENT, errno.ENOTDIR)

    def is_running(self) -> bool:
        return self.is_locked(Lock.RUNNING)

    def require_running(self) -> None:
        if not self.is_running():
            raise CoveyError(
                f"no cluster is running in {self.path}: start one with `covey up`, or pass --dir"
            )

    def record_process(self, process: ProcessIdentity) -> None:
        self.lock_file.write_text(process.encode())
        self.write_atomically(self.pid_file, f"{process.pid}\n")

    def last_process(self) -> ProcessIdentity | None:
        """Return the first process of the latest run, which may have exited."""
        try:
            text = self.lock_file.read_text("ascii", errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return None
        return ProcessIdentity.decode(text) or self._process_in_pid_file()

    def _process_in_pid_file(self) -> ProcessIdentity | None:
        """A bare pid may have been reused, so it counts only if that process has the lock file open."""
        with suppress(OSError, ValueError):
            pid = int(self.pid_file.read_bytes())
            if any(os.path.realpath(fd) == str(self.lock_file) for fd in Path(f"/proc/{pid}/fd").iterdir()):
                return ProcessIdentity.of_child(pid)
        return None

    def settings(self) -> Settings:
        if not os.path.exists(self._settings_file):
            return Settings()
        return Settings.decode(self._settings_file.read_bytes(), str(self._settings_file))

    def save_settings(self, settings: Settings) -> None:
        self.write_atomically(self._settings_file, settings.encode())

    def unowned_data_warning(self) -> str | None:
        """Describe the data that nothing owned when the cluster last started, and that is still there."""
        if not os.path.exists(self.unowned_list):
            return None
        listed = self.unowned_list.read_text(errors="surrogateescape").splitlines()
        if not (names := [name for name in listed if os.path.lexists(self.path / name)]):
            return None
        more = len(names) - _UNOWNED_SHOWN
        return (
            f"no claim or pod owns this data in {self.path}, which is kept until you move or remove it: "
            + ", ".join(names[:_UNOWNED_SHOWN])
            + (f" and {more} more, listed in {self.unowned_list.name}" if more > 0 else "")
        )

    def write_atomically(self, path: Path, text: str) -> None:
        write_atomically(path, os.fsencode(text))
