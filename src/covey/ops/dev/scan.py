"""Lists the watched files and their versions. It blocks, so call it in a thread."""

import glob
import hashlib
import os
import stat
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from covey.api.errors import CoveyError
from covey.ops.dev.planner import Files, Version, Watch
from covey.ops.manifest_files import manifest_paths

_SKIPPED_FOLDERS = frozenset([".git", "__pycache__"])
_EDITORS_FILES = (".*.sw?", "*~", ".#*", "#*#", "*___jb_???___")
_MAX_HASHED_BYTES = 4 << 20


class Scan(NamedTuple):
    manifests: Files
    sources: Files
    #: The sources under each watch.
    members: dict[Watch, set[str]]


class Scanner:
    def __init__(self, manifests: Sequence[str], watches: Sequence[Watch], cluster_dir: Path) -> None:
        self._manifests, self._watches = manifests, watches
        self._cluster_dir = os.path.realpath(cluster_dir)
        self._known: Files = {}
        self._own_output = set()  # or `covey dev > dev.log` would set itself off
        for descriptor in (1, 2):
            with suppress(OSError):
                self._own_output.add((os.fstat(descriptor).st_dev, os.fstat(descriptor).st_ino))

    def is_skipped(self, path: str) -> bool:
        in_cluster = f"{path}/".startswith(f"{self._cluster_dir}/")
        return in_cluster or not _SKIPPED_FOLDERS.isdisjoint(path.split("/"))

    def scan(self) -> Scan:
        manifests = self._versions(self._manifest_files())
        members = {watch: self._sources(watch, manifests) for watch in self._watches}
        sources = self._versions(set().union(*members.values()))
        self._known = {**manifests, **sources}
        return Scan(manifests, sources, members)

    def _manifest_files(self) -> Iterator[str]:
        for path in self._manifests:
            with suppress(CoveyError, OSError):  # the apply reports it
                yield from map(os.path.realpath, manifest_paths(path))

    def _sources(self, watch: Watch, manifests: Files) -> set[str]:
        root = os.path.realpath(watch.path)
        if not os.path.isdir(root):
            return {root}
        return {path for path in self._files_in(root) if path not in manifests and not _is_editors(path)}

    def _files_in(self, folder: str) -> Iterator[str]:
        names = _not_ignored(folder)
        if names is None:
            yield from self._walk(folder)
            return
        for path in (os.path.normpath(os.path.join(folder, name)) for name in names):
            if self.is_skipped(path) or path == folder:
                continue
            is_repository = os.path.isdir(path) and not os.path.islink(path)  # git lists no other folder
            yield from self._files_in(path) if is_repository else [path]

    def _walk(self, root: str) -> Iterator[str]:
        for folder, folders, files in os.walk(root):
            folders[:] = [name for name in folders if not self.is_skipped(os.path.join(folder, name))]
            yield from (os.path.join(folder, name) for name in files)

    def _versions(self, paths: Iterable[str]) -> Files:
        found = {}
        for path in paths:
            with suppress(OSError):  # it has just gone
                info = os.stat(path)
                if stat.S_ISREG(info.st_mode) and (info.st_dev, info.st_ino) not in self._own_output:
                    found[path] = self._version(path, info)
        return found

    def _version(self, path: str, info: os.stat_result) -> Version:
        signature = (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
        if (known := self._known.get(path)) and known.stat == signature:
            return known
        if info.st_size > _MAX_HASHED_BYTES:
            return Version(signature, signature)
        return Version(signature, hashlib.sha256(Path(path).read_bytes()).digest())


def remove_bytecode(paths: Iterable[str]) -> None:
    """Python trusts its cache if the source has the same size and the same second of modification."""
    for source in (Path(path) for path in paths if path.endswith(".py")):
        for cached in (source.parent / "__pycache__").glob(f"{glob.escape(source.stem)}.*.pyc"):
            with suppress(OSError):
                cached.unlink()


def _is_editors(path: str) -> bool:
    return any(fnmatchcase(os.path.basename(path), pattern) for pattern in _EDITORS_FILES)


def _not_ignored(folder: str) -> list[str] | None:
    """None if git has no say: it is missing, this is no repository, or the folder is ignored as a whole."""

    def git(*words: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(["git", "-C", folder, *words], stdin=subprocess.DEVNULL, capture_output=True)

    try:
        is_top = os.path.exists(os.path.join(folder, ".git"))
        if not is_top and git("check-ignore", "--quiet", "--no-index", folder).returncode != 1:
            return None
        listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except OSError:
        return None
    return None if listed.returncode else [os.fsdecode(name) for name in listed.stdout.split(b"\0") if name]
