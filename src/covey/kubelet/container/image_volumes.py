"""Mounts the paths that an image declares with VOLUME, as containerd does."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from covey.linux.sandbox.rootfs import Bind, RootFs
from covey.linux.syscalls import Mount, mount, unmount


def image_volumes(root: RootFs, paths: Iterable[str], scratch: Path, owner: ExitStack) -> dict[str, Bind]:
    """Each has the image's files, and is writable until the container ends. Call it before other mounts."""
    binds = {}
    for number, path in enumerate(
        sorted({os.path.normpath("/" + path.lstrip("/")) for path in paths} - {"/"})
    ):
        if not root.has_directory(path):
            root.make_directory(path)
        if (source := root.locate(path)) and os.path.isdir(source):
            # A volume that crun mounts above the path would hide it there.
            (point := scratch / f"image-volume-{number}").mkdir()
            mount(source, point, flags=Mount.BIND)
            owner.callback(unmount, point)
            binds[path] = Bind(str(point))
    return binds


def would_hide_data(root: RootFs, path: str) -> bool:
    """Whether one of the pod's volumes has files at this path. Earlier releases of covey wrote them there."""
    resolved = root.resolve(path)
    if resolved in root.binds:
        return True
    found = root.locate(resolved) if root.holder(resolved) != "/" else None
    return found is not None and os.path.isdir(found) and bool(os.listdir(found))
