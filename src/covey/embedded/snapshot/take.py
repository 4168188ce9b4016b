"""Takes a snapshot: `python -m covey.embedded.snapshot.take DIR PATH`, as the supervisor's child.

So it is in the cluster's user namespace, where it can read the files of every subordinate id, and it thaws
the cluster even if the command that asked is killed.
"""

import errno
import hashlib
import os
import re
import signal
import sqlite3
import stat
import sys
from contextlib import closing, suppress
from pathlib import Path

from covey.api.errors import CoveyError
from covey.embedded.directory import ClusterDirectory
from covey.embedded.snapshot.freeze import frozen_cluster
from covey.embedded.snapshot.manifest import FILES, MANIFEST, STORE, VOLUME_DEPTH, Entry, Manifest
from covey.linux import file_tree
from covey.linux.file_copy import copy_file
from covey.linux.files import explain_full_disk
from covey.linux.syscalls import sync_filesystem

_KINDS = {stat.S_IFDIR: "directory", stat.S_IFREG: "file", stat.S_IFLNK: "symlink", stat.S_IFIFO: "fifo"}
#: In pods/v1/UID/, only this outlives a restart and is not covey's own.
_POD_VOLUMES_DEPTH, _POD_VOLUMES = 3, "volumes"


def take_snapshot(directory: ClusterDirectory, path: Path) -> None:
    if os.path.lexists(path) and not (path.is_dir() and not os.listdir(path)):
        raise CoveyError(f"{path} exists: remove it, or choose another path")
    if path.is_relative_to(directory.path):
        raise CoveyError(f"{path} is in the cluster's directory, and would go with it: choose another path")
    settings = directory.settings()
    # Never at `path` until it is whole. What a killed attempt left here goes at the next.
    draft = path.with_name(f".{path.name}.covey-partial")
    file_tree.remove(draft)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.mkdir(0o700)  # it holds Secrets
    try:
        (draft / FILES).mkdir()
        copier = _VolumeCopier(draft / FILES)
        with frozen_cluster(with_containers=not settings.simulate):
            _write_back_mapped_pages(directory.path)
            for name in (STORE, f"{STORE}-wal"):
                with suppress(FileNotFoundError):
                    copy_file(directory.path / name, draft / name)
            for name in VOLUME_DEPTH:
                if (directory.path / name).is_dir():
                    copier.copy(directory.path / name)
        with closing(sqlite3.connect(draft / STORE)) as store:
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with (draft / STORE).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        (draft / MANIFEST).write_bytes(Manifest(settings, digest, copier.entries).encode())
        sync_filesystem(draft)
        draft.rename(path)
    finally:
        file_tree.remove(draft)


class _VolumeCopier:
    def __init__(self, files: Path) -> None:
        self.entries: list[Entry] = []
        self._files = files
        self._first_names: dict[tuple[int, int], int] = {}

    def copy(self, top: Path) -> None:
        depth = 0

        def should_enter(directory: file_tree.Entry) -> bool:
            nonlocal depth
            if top.name == "pods" and depth == _POD_VOLUMES_DEPTH and directory.name != _POD_VOLUMES:
                return False
            self._add(directory, depth)
            depth += 1
            return True

        for found in file_tree.walk(top, should_enter):
            if found.is_directory:
                depth -= 1
            elif depth >= VOLUME_DEPTH[top.name]:
                self._add(found, depth)

    def _add(self, found: file_tree.Entry, depth: int) -> None:
        status = os.lstat(found.name, dir_fd=found.parent)
        if (kind := _KINDS.get(stat.S_IFMT(status.st_mode))) is None:
            return  # a socket, say, on which nothing would listen in a copy
        index, size = len(self.entries), 0
        if (
            kind == "file"
            and (first := self._first_names.setdefault((status.st_dev, status.st_ino), index)) != index
        ):
            kind, size = "link", first
        elif kind == "file":
            size = copy_file(found.name, self._files / str(index), src_dir_fd=found.parent)
        target = os.readlink(found.name, dir_fd=found.parent) if kind == "symlink" else ""
        facts = (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, status.st_mtime_ns)
        xattrs = _xattrs(f"/proc/self/fd/{found.parent}/{found.name}")
        self.entries.append(Entry(depth, found.name, kind, *facts, size, target, xattrs))


def _xattrs(path: str) -> dict[str, str]:
    try:
        names = os.listxattr(path, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {n: os.getxattr(path, n, follow_symlinks=False).hex() for n in names if n != "security.selinux"}


def _write_back_mapped_pages(directory: Path) -> None:
    """Under --disk-faults, what a pod wrote through mmap has not yet reached the claim's directory."""
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, escaped, kind, *_ = line.split()
        point = Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)))
        if kind.startswith(b"fuse") and point.is_relative_to(directory):
            with suppress(OSError):  # its disk is failing, or powered off
                sync_filesystem(point)


if __name__ == "__main__":
    # SIGTERM's default action would leave the cluster frozen.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("the snapshot was stopped"))
    try:
        take_snapshot(ClusterDirectory.at(sys.argv[1]), Path(sys.argv[2]))
    except CoveyError as failure:
        sys.exit(str(failure))
    except (OSError, sqlite3.Error) as failure:
        cause = explain_full_disk(Path(sys.argv[2])) or getattr(failure, "strerror", None) or failure
        sys.exit(f"cannot write the snapshot {sys.argv[2]}: {cause}")
