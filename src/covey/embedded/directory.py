"""The files in a cluster's directory, and the lock that tells whether a cluster is running there."""

import fcntl
import os
import struct
from dataclasses import dataclass
from pathlib import Path

from covey.api.errors import CoveyError
from covey.embedded.settings import Settings
from covey.linux.process_identity import ProcessIdentity

# Open-file-description locks can be tested without being taken, and from another PID namespace.
_WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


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
    def _lock_file(self) -> Path:
        return self.path / "covey.lock"

    @property
    def _settings_file(self) -> Path:
        return self.path / "settings.json"

    def has_cluster(self) -> bool:
        """Return whether a cluster was ever started here, whether or not it is running now."""
        return self._lock_file.exists()

    def prepare(self) -> None:
        # `down --purge` removes the whole directory, so it must hold nothing of the user's.
        if self.path.exists() and any(self.path.iterdir()) and not self.has_cluster():
            raise CoveyError(f"{self.path} holds other files: give covey an empty directory of its own")
        self.path.mkdir(parents=True, exist_ok=True)
        self.path.chmod(0o700)
        self._lock_file.touch()
        (self.path / ".gitignore").write_text("*\n")

    def try_lock(self) -> int | None:
        """Return a descriptor that holds the lock until every copy is closed, or None if it is taken."""
        descriptor = os.open(self._lock_file, os.O_RDWR)
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _WHOLE_FILE)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return None
        return descriptor

    def is_running(self) -> bool:
        if not self.has_cluster():
            return False
        with self._lock_file.open("rb") as lock:
            holder = fcntl.fcntl(lock, fcntl.F_OFD_GETLK, _WHOLE_FILE)
        return bool(struct.unpack_from("h", holder)[0] != fcntl.F_UNLCK)

    def require_running(self) -> None:
        if not self.is_running():
            raise CoveyError(
                f"no cluster is running in {self.path}: start one with `covey up`, or pass --dir"
            )

    def record_process(self, process: ProcessIdentity) -> None:
        self._lock_file.write_text(process.encode())
        self.write_atomically(self.pid_file, f"{process.pid}\n")

    def last_process(self) -> ProcessIdentity | None:
        """Return the first process of the latest run, which may have exited."""
        return ProcessIdentity.decode(self._lock_file.read_text()) if self.has_cluster() else None

    def settings(self) -> Settings:
        if not self._settings_file.exists():
            return Settings()
        return Settings.decode(self._settings_file.read_bytes(), str(self._settings_file))

    def save_settings(self, settings: Settings) -> None:
        self.write_atomically(self._settings_file, settings.encode())

    def write_atomically(self, path: Path, text: str) -> None:
        """Replace a file in one step. Only its owner can read it."""
        temporary = path.with_name(f".{path.name}.new")
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
