"""Removes a cluster's directory, in steps that can be cut anywhere and that need no free space."""

import os
from contextlib import suppress

from covey.embedded.directory import ClusterDirectory
from covey.linux.files import sync_directory
from covey.linux.namespaces import remove_tree


def purge_directory(directory: ClusterDirectory) -> None:
    """The caller holds the directory's lock, unless an earlier purge was cut short.

    The lock file becomes the marker, which goes last. Whatever is left meanwhile is thus known to be covey's,
    and no cluster starts on half of its data.
    """
    with suppress(FileNotFoundError):  # another purge is further along
        if directory.lock_file.exists():
            directory.lock_file.replace(directory.purge_marker)
            sync_directory(directory.path)
        if not directory.purge_marker.exists():
            return
        for path in sorted(directory.path.iterdir()):
            if path != directory.purge_marker:
                remove_tree(path)
        directory.purge_marker.unlink()
    remove_if_empty(directory)


def remove_if_empty(directory: ClusterDirectory) -> None:
    with suppress(OSError):  # it may also be a mount point
        os.rmdir(directory.path)
