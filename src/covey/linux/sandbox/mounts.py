"""Turns a container's RootFs into the root directory and the mounts that the runtime is given."""

import errno
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os.path import dirname, isdir, join
from pathlib import Path

from covey.api.objects import Obj
from covey.linux.sandbox.oci import DEVICES, Filesystem, mount_entry
from covey.linux.sandbox.rootfs import KERNEL, KERNEL_DIRECTORIES, Bind, RootFs, host_files, is_under

_OCTAL_ESCAPE = re.compile(rb"\\(\d{3})")


def prepare_filesystem(
    root: RootFs, scratch: Path, premounted: Mapping[str, str], *, read_only: bool, own: str = ""
) -> Filesystem:
    """Makes directories in `scratch`. With `read_only`, only volumes and /dev can be written.

    Nothing is mounted inside the volumes that are in the directory `own`.
    """
    binds = {target: bind for target, bind in root.binds.items() if bind != KERNEL}
    for number, directory in enumerate(sorted(_directories_to_copy(root))):
        copy = scratch / f"root-{number}"
        binds = _copy_directory(root, directory, copy) | binds
        binds[directory] = Bind(str(copy), read_only=True)
    _make_parents(root)
    base = binds.pop("/").source
    assert base is not None
    binds |= _submounts(binds, {target: host_files(source) for target, source in premounted.items()}, own)
    targets = sorted(binds, key=lambda target: (target.count("/"), target))
    return Filesystem(base, [_mount(target, binds[target], read_only) for target in targets], premounted)


def _make_parents(root: RootFs) -> None:
    """crun would make the directories on the way to a mount point sticky."""
    for parent in {dirname(target) for target in root.binds} - {"/"}:
        outside = None if root.binds[root.holder(parent)].read_only else root.outside(parent)
        if outside and not os.path.lexists(outside):
            os.makedirs(outside, exist_ok=True)


def _mount(target: str, bind: Bind, read_only_root: bool) -> Obj:
    if bind.source is None:
        access = "ro" if read_only_root or bind.read_only else "rw"
        return mount_entry(target, "tmpfs", "tmpfs", "nosuid", "nodev", "mode=1777", access)
    is_device = bind.device or bind.source in DEVICES
    options = ["ro" if _is_read_only(bind) else "rw", *(() if is_device else ("nodev",))]
    if target == "/dev/shm":
        options += ["nosuid", "noexec"]
    return mount_entry(target, "bind", bind.source, "rbind", *options)


def _is_read_only(bind: Bind) -> bool:
    """The host's /proc, /sys and /dev are read-only, whatever a volume asks for."""
    source = bind.source or ""
    in_kernel = any(is_under(source, path) for path in KERNEL_DIRECTORIES)
    return bind.read_only or (in_kernel and not is_under(source, "/dev/shm"))


def _submounts(binds: Mapping[str, Bind], premounted: Mapping[str, Bind], own: str) -> dict[str, Bind]:
    """Binds again the mounts that come along under a bind, since options apply to the top mount alone.

    OCI has recursive options, but not every build of crun does.
    """
    every, found = {**premounted, **binds}, {}
    sources = [
        (target, bind, bind.source.rstrip("/") + "/")
        for target, bind in every.items()
        if bind.source and (bind.sealed or not (own and is_under(bind.source, own)))
    ]
    for point, options in _mount_table().items() if sources else ():
        for target, bind, prefix in sources:
            if point.startswith(prefix):
                shown_at, submount = join(target, point[len(prefix) :]), replace(bind, source=point)
                safe = "nodev" in options and ("ro" in options or not _is_read_only(submount))
                covered = (is_under(shown_at, t) and is_under(t, target) and t != target for t in every)
                if not safe and not any(covered) and os.path.exists(point):
                    found[shown_at] = submount
    return found


def _mount_table() -> dict[str, list[str]]:
    """The options of each mount point. Automount triggers are left out, since a bind would set them off."""
    table = {}
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, point, kind, options = line.split(b" ")[:4]
        if kind != b"autofs":
            point = _OCTAL_ESCAPE.sub(lambda escape: bytes([int(escape[1], 8)]), point)
            table[os.fsdecode(point)] = os.fsdecode(options).split(",")
    return table


def _directories_to_copy(root: RootFs) -> set[str]:
    """Sealed directories that lack a mount point. In a read-only volume that is an error, as under runc."""
    directories = {"/"} if root.binds["/"].sealed else set()
    for target, bind in root.binds.items():
        holder = root.holder(dirname(target))
        point = root.outside(target, holder)
        if target == "/" or point is None or not root.binds[holder].read_only:
            continue
        if os.path.exists(point) and isdir(point) == (bind.source is None or isdir(bind.source)):
            continue
        if not root.binds[holder].sealed:
            cause = f"cannot make the mount point {target} in the volume at {holder}: read-only file system"
            raise OSError(errno.EROFS, cause)
        directory = dirname(target)
        while directory != holder and not isdir(root.outside(directory, holder) or ""):
            directory = dirname(directory)
        directories.add(directory)
    return directories


def _copy_directory(root: RootFs, directory: str, copy: Path) -> dict[str, Bind]:
    """Copies the links in a directory, and returns the binds that show its other entries."""
    copy.mkdir(0o755, exist_ok=True)
    binds = {}
    with suppress(PermissionError), os.scandir(root.outside(directory)) as entries:
        for entry in entries:
            target = join(directory, entry.name)
            if target in root.binds:
                continue
            if entry.is_symlink():
                (copy / entry.name).symlink_to(os.readlink(entry.path))
            elif os.path.exists(entry.path):
                binds[target] = host_files(entry.path)
    return binds
