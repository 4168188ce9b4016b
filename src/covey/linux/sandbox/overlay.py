"""Mounts an image's layers as a writable overlay filesystem."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from covey.linux.syscalls import Namespace, mount, unmount, unshare

_DESCRIPTORS = "/proc/self/fd/"
_MAX_OPTIONS = 4095
_CLONE_FS = Namespace(0x200)


class OverlayMounts:
    """Keeps each overlay mounted only while its sandbox starts, as crun slows with every mount."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        # Removing a mount point would also remove it from under any crun that is copying our mounts.
        self._idle: list[Path] = []
        self._made = 0
        self._lock = threading.Lock()

    @contextmanager
    def mounted(self, layers: Sequence[Path], writable_dirs: Sequence[Path]) -> Iterator[Path]:
        """Writes go to the first of `writable_dirs` whose filesystem can hold them."""
        with self._lock:
            point = self._idle.pop() if self._idle else self._new_point()
        try:
            for writable_dir in writable_dirs:
                try:
                    _mount(layers, writable_dir, point)
                    break
                except OSError:
                    if writable_dir is writable_dirs[-1]:
                        raise
            try:
                yield point
            finally:
                unmount(point)
        finally:
            self._idle.append(point)

    def _new_point(self) -> Path:
        self._made += 1
        point = self._directory / str(self._made)
        point.mkdir(parents=True)
        return point


def _mount(layers: Sequence[Path], writable_dir: Path, point: Path) -> None:
    writable_dir.mkdir(parents=True, exist_ok=True)
    for name in ("upper", "work"):
        (writable_dir / name).mkdir()
    (writable_dir / "upper").chmod(0o755)
    with ExitStack() as stack:

        def short(path: Path) -> str:
            """The options must fit in a page, and commas and colons in them are syntax."""
            descriptor = os.open(path, os.O_PATH | os.O_CLOEXEC)
            stack.callback(os.close, descriptor)
            return f"{_DESCRIPTORS}{descriptor}"

        lower = ":".join(short(layer) for layer in reversed(layers))
        writable = f"upperdir={short(writable_dir / 'upper')},workdir={short(writable_dir / 'work')}"
        # Without `volatile`, each container's end would sync the whole disk.
        options = f"lowerdir={lower},{writable},userxattr,volatile"
        if len(options) <= _MAX_OPTIONS:
            mount("overlay", point, "overlay", options=options)
        else:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(_mount_by_relative_paths, point.absolute(), options).result()


def _mount_by_relative_paths(point: Path, options: str) -> None:
    """Fits 500 layers in a page. It takes a thread of its own, whose working directory it changes."""
    unshare(_CLONE_FS)
    os.chdir(_DESCRIPTORS)
    mount("overlay", point, "overlay", options=options.replace(_DESCRIPTORS, ""))
