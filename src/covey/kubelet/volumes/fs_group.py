"""Gives a volume's files to the pod's `fsGroup`, like upstream's SetVolumeOwnership."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from covey.linux import file_tree


def set_volume_ownership(volume: Path, group: int, *, only_on_root_mismatch: bool) -> None:
    """The root comes last, so work that was cut short is done again under `OnRootMismatch`."""
    root = volume.stat()
    if only_on_root_mismatch and root.st_gid == group and root.st_mode & 0o2770 == 0o2770:
        return
    for entry in file_tree.walk(volume):
        with suppress(FileNotFoundError):  # another pod is using the claim
            _set_ownership(entry, group)


def _set_ownership(entry: file_tree.Entry, group: int) -> None:
    # Hold the file itself, or a running pod could swap it for a link to one of the host's.
    descriptor = os.open(entry.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=entry.parent)
    try:
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISLNK(mode):
            os.chown(entry.name, -1, group, dir_fd=entry.parent, follow_symlinks=False)
        else:
            held = f"/proc/self/fd/{descriptor}"
            os.chown(held, -1, group)
            os.chmod(held, stat.S_IMODE(mode) | (0o2770 if stat.S_ISDIR(mode) else 0o660))
    finally:
        os.close(descriptor)
