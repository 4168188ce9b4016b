"""Where the agent keeps things.

claims/v1/NAMESPACE_NAME_UID/   a claim's data
pods/v1/UID/                    logs, emptyDirs and containers' writable layers
run/                            a tmpfs that only the cluster sees: all that a restart may forget
"""

import asyncio
import logging
import shutil
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from covey.api.objects import Obj, name_of, namespace_of, uid_of
from covey.linux.syscalls import Mount, mount

log = logging.getLogger(__name__)

_FORMAT = "v1"


class KubeletDirectories:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.tmpfs = self.directory / "run"
        self._pods = self.directory / "pods" / _FORMAT
        self._pvcs = self.directory / "claims" / _FORMAT

    def prepare(self) -> None:
        for directory in (self.tmpfs, self._pods, self._pvcs):
            directory.mkdir(parents=True, exist_ok=True)
        mount("tmpfs", self.tmpfs, "tmpfs", Mount.NO_SUID | Mount.NO_DEV, "mode=0700")

    @cached_property
    def terminals(self) -> Path:
        """A devpts mount of the cluster's own, for containers with `tty`."""
        path = self.tmpfs / "terminals"
        path.mkdir(exist_ok=True)
        mount("devpts", path, "devpts", Mount.NO_SUID | Mount.NO_EXEC, "newinstance,ptmxmode=0600")
        return path

    def pod_dir(self, uid: str) -> Path:
        return self._pods / uid

    def pod_tmpfs_dir(self, uid: str) -> Path:
        return self.tmpfs / "pods" / uid

    def pvc_dir(self, claim: Obj) -> Path:
        return self._pvcs / f"{namespace_of(claim)}_{name_of(claim)[:128]}_{uid_of(claim)}"

    def orphaned_dirs(self, pods: Collection[Obj], claims: Collection[Obj]) -> list[Path]:
        """What belongs to objects that went while covey was not looking."""
        owned = {*(self.pod_dir(uid_of(pod)) for pod in pods), *map(self.pvc_dir, claims)}
        return [path for parent in (self._pods, self._pvcs) for path in parent.iterdir() if path not in owned]


def make_shared_directory(path: Path, mode: int = 0o777) -> Path:
    """Make a directory that any uid can write. One that exists keeps the mode that a pod gave it."""
    if not path.is_dir():
        path.mkdir(parents=True)
        path.chmod(mode)
    return path


async def remove_directories(*directories: Path) -> None:
    for directory in directories:
        try:
            if directory.exists():
                await asyncio.to_thread(shutil.rmtree, directory)
        except (OSError, RecursionError) as error:
            log.warning("cannot remove %s: %s", directory, error)
