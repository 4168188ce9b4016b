"""The kubelet's directories inside the cluster's directory, like upstream's /var/lib/kubelet.

claims/v1/NAMESPACE_NAME_UID/   a PersistentVolumeClaim's data
pods/v1/UID/                    logs, emptyDirs and containers' writable layers
history/v1/                     the timeline, and the logs of dead containers
run/                            a tmpfs that only the cluster sees, for files that need not survive a restart
"""

import logging
from functools import cached_property
from pathlib import Path

from covey.api.objects import Obj
from covey.api.volumes import handle_for
from covey.kubelet.container.log_archive import LogArchive
from covey.linux import file_tree
from covey.linux.syscalls import Mount, mount
from covey.linux.threads import ThreadPool

log = logging.getLogger(__name__)

_FORMAT = "v1"
_POOL = ThreadPool("remove", 2)


class KubeletDirectories:
    """Gives the paths of pods and claims, like the getters in upstream's kubelet_getters.go."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.tmpfs = self.directory / "run"
        self._pods = self.directory / "pods" / _FORMAT
        self._pvcs = self.directory / "claims" / _FORMAT
        self.history = self.directory / "history" / _FORMAT
        self.log_archive = LogArchive(self.history / "logs")

    def prepare(self) -> None:
        for directory in (self.tmpfs, self._pods, self._pvcs):
            directory.mkdir(parents=True, exist_ok=True)
        mount("tmpfs", self.tmpfs, "tmpfs", Mount.NO_SUID | Mount.NO_DEV, "mode=0700")

    @cached_property
    def terminals(self) -> Path:
        """The cluster's own devpts mount, from which containers with `tty` get their terminals."""
        path = self.tmpfs / "terminals"
        path.mkdir(exist_ok=True)
        mount("devpts", path, "devpts", Mount.NO_SUID | Mount.NO_EXEC, "newinstance,ptmxmode=0600")
        return path

    def pod_dir(self, uid: str) -> Path:
        return self._pods / uid

    def logs_dir(self, uid: str) -> Path:
        return self._pods / uid / "logs"

    def pod_tmpfs_dir(self, uid: str) -> Path:
        return self.tmpfs / "pods" / uid

    def pvc_dir(self, claim: Obj) -> Path:
        return self._pvcs / handle_for(claim)

    def data_dirs(self) -> list[Path]:
        """Returns the directory of every pod and claim that has one on disk."""
        return [path for parent in (self._pods, self._pvcs) for path in parent.glob("*")]


def make_shared_directory(path: Path, mode: int = 0o777) -> Path:
    """Creates a directory that any uid can write. An existing one keeps the mode that a pod gave it."""
    if not path.is_dir():
        path.mkdir(parents=True)
        path.chmod(mode)
    return path


async def remove_directories(*directories: Path) -> None:
    """Removes directory trees off the event loop. A failure is logged, not raised."""
    for directory in directories:
        try:
            await _POOL.run(file_tree.remove, directory)
        except OSError as error:
            log.warning("cannot remove %s: %s", directory, error)
