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


class Storage:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.memory = self.directory / "run"
        self._pods = self.directory / "pods" / _FORMAT
        self._claims = self.directory / "claims" / _FORMAT

    def prepare(self) -> None:
        for directory in (self.memory, self._pods, self._claims):
            directory.mkdir(parents=True, exist_ok=True)
        mount("tmpfs", self.memory, "tmpfs", Mount.NO_SUID | Mount.NO_DEV, "mode=0700")

    @cached_property
    def terminals(self) -> Path:
        """A devpts mount of the cluster's own, for containers with `tty`."""
        path = self.memory / "terminals"
        path.mkdir(exist_ok=True)
        mount("devpts", path, "devpts", Mount.NO_SUID | Mount.NO_EXEC, "newinstance,ptmxmode=0600")
        return path

    def pod_on_disk(self, uid: str) -> Path:
        return self._pods / uid

    def pod_in_memory(self, uid: str) -> Path:
        return self.memory / "pods" / uid

    def claim(self, claim: Obj) -> Path:
        return self._claims / f"{namespace_of(claim)}_{name_of(claim)[:128]}_{uid_of(claim)}"

    def orphans(self, pods: Collection[Obj], claims: Collection[Obj]) -> list[Path]:
        """What belongs to objects that went while covey was not looking."""
        owned = {*(self.pod_on_disk(uid_of(pod)) for pod in pods), *map(self.claim, claims)}
        return [path for home in (self._pods, self._claims) for path in home.iterdir() if path not in owned]


def shared_directory(path: Path, mode: int = 0o777) -> Path:
    """Make a directory that any uid can write. One that exists keeps the mode that a pod gave it."""
    if not path.is_dir():
        path.mkdir(parents=True)
        path.chmod(mode)
    return path


async def remove(*directories: Path) -> None:
    for directory in directories:
        try:
            if directory.exists():
                await asyncio.to_thread(shutil.rmtree, directory)
        except (OSError, RecursionError) as error:
            log.warning("cannot remove %s: %s", directory, error)
