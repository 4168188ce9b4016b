"""Checks a snapshot, and fills a new cluster's directory from it."""

import errno
import hashlib
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from covey.api.errors import CoveyError
from covey.embedded.directory import ClusterDirectory
from covey.embedded.snapshot.manifest import FILES, MANIFEST, STORE, VOLUME_DEPTH, Entry, Manifest, damaged
from covey.linux import file_tree
from covey.linux.file_copy import copy_file
from covey.linux.syscalls import sync_filesystem

_DRAFT, _LINKS = "restoring", "links"
_OPEN_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def read_snapshot(path: Path) -> Manifest:
    """Returns the manifest of a whole snapshot, and refuses any other."""
    if not os.path.exists(path):
        raise CoveyError(f"there is no snapshot at {path}")
    if not os.path.isfile(path / MANIFEST):
        raise CoveyError(f"{path} is not a snapshot that covey made: it has no {MANIFEST}")
    manifest = Manifest.decode((path / MANIFEST).read_bytes(), str(path))
    try:
        with (path / STORE).open("rb") as store:
            if hashlib.file_digest(store, "sha256").hexdigest() != manifest.store_sha256:
                raise damaged(path, f"{STORE} is cut short or was edited")
        for index, entry in enumerate(manifest.entries):
            if entry.kind == "file":
                status = (path / FILES / str(index)).lstat()
                if not stat.S_ISREG(status.st_mode) or status.st_size != entry.size:
                    raise damaged(path, f"{FILES}/{index} is not the {entry.size} bytes of {entry.name!r}")
    except FileNotFoundError as error:
        raise damaged(path, f"{Path(error.filename).relative_to(path)} is missing") from None
    return manifest


def require_no_state(directory: ClusterDirectory) -> None:
    """Volumes without a store may only be those of a restore that was cut short."""
    was_cut_short = os.path.exists(directory.path / _DRAFT)
    names = (STORE, directory.kubeconfig.name, *(() if was_cut_short else VOLUME_DEPTH))
    if any(os.path.lexists(directory.path / name) for name in names):
        raise CoveyError(
            f"{directory.path} holds a cluster, and a snapshot starts a new one: resume it without the "
            "snapshot, remove it with `covey down --purge`, or choose another directory"
        )


def restore_snapshot(path: Path, directory: ClusterDirectory, *, durably: bool) -> None:
    """Call it in the cluster's user namespace, where files can be given to subordinate ids."""
    require_no_state(directory)
    manifest, draft = read_snapshot(path), directory.path / _DRAFT
    for name in (*VOLUME_DEPTH, _DRAFT):
        file_tree.remove(directory.path / name)
    (draft / _LINKS).mkdir(parents=True)
    _create_entries(manifest.entries, path / FILES, draft)
    copy_file(path / STORE, draft / STORE)
    if durably:
        sync_filesystem(draft)
    for name in (*VOLUME_DEPTH, STORE):  # the store goes last, since it marks a whole copy
        with suppress(FileNotFoundError):
            (draft / name).rename(directory.path / name)
    file_tree.remove(draft)


def _create_entries(entries: Sequence[Entry], files: Path, top: Path) -> None:
    """Holds one descriptor and follows no link, so any depth works and nothing lands outside `top`."""
    linked = {entry.size for entry in entries if entry.kind == "link"}
    parent = os.open(top, _OPEN_DIRECTORY)
    unfinished: list[Entry] = []

    def leave_to(depth: int) -> None:
        nonlocal parent
        while len(unfinished) > depth:
            parent = file_tree.step(parent, "..", os.O_RDONLY)
            _set_attributes(unfinished.pop(), parent)

    try:
        for index, entry in enumerate(entries):
            leave_to(entry.depth)
            if entry.kind == "directory":
                os.mkdir(entry.name, 0o700, dir_fd=parent)
                parent = file_tree.step(parent, entry.name, os.O_RDONLY)
                unfinished.append(entry)
            elif entry.kind == "link":
                os.link(top / _LINKS / str(entry.size), entry.name, dst_dir_fd=parent)
            else:
                _create_leaf(entry, parent, files / str(index))
            if index in linked:
                os.link(entry.name, top / _LINKS / str(index), src_dir_fd=parent)
        leave_to(0)
    finally:
        os.close(parent)


def _create_leaf(entry: Entry, parent: int, content: Path) -> None:
    if entry.kind == "file":
        copy_file(content, entry.name, dst_dir_fd=parent)
    elif entry.kind == "symlink":
        os.symlink(entry.target, entry.name, dir_fd=parent)
    else:
        os.mkfifo(entry.name, dir_fd=parent)
    _set_attributes(entry, parent)


def _set_attributes(entry: Entry, parent: int) -> None:
    try:
        os.chown(entry.name, entry.uid, entry.gid, dir_fd=parent, follow_symlinks=False)
    except OSError as error:
        # With no subordinate ids, or under --simulate, every file is the user's, as in any cluster there.
        if error.errno not in (errno.EINVAL, errno.EPERM):
            raise
    if entry.kind != "symlink":
        for name, value in entry.xattrs.items():
            os.setxattr(f"/proc/self/fd/{parent}/{entry.name}", name, bytes.fromhex(value))
        os.chmod(entry.name, entry.mode, dir_fd=parent)
    os.utime(entry.name, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=parent, follow_symlinks=False)
