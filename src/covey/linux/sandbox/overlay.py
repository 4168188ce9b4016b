"""A writable root made of image layers."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from covey.linux.syscalls import mount, unmount


class OverlayMounts:
    """Each is mounted here only while its sandbox starts: bubblewrap's work grows with our mount table."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        # Removing a mount point would also remove it from under any bubblewrap that is copying our mounts.
        self._idle: list[Path] = []
        self._made = 0

    @contextmanager
    def mounted(self, layers: Sequence[Path], scratches: Sequence[Path]) -> Iterator[Path]:
        """Writes go to the first of `scratches` whose filesystem can hold them."""
        point = self._idle.pop() if self._idle else self._new_point()
        try:
            for scratch in scratches:
                try:
                    _mount(layers, scratch, point)
                    break
                except OSError:
                    if scratch is scratches[-1]:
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


def _mount(layers: Sequence[Path], scratch: Path, point: Path) -> None:
    for name in ("upper", "work"):
        (scratch / name).mkdir(parents=True)
        (scratch / name).chmod(0o755)
    with ExitStack() as stack:

        def short(path: Path) -> str:
            """The options must fit in a page, and commas and colons in them are syntax."""
            descriptor = os.open(path, os.O_PATH | os.O_CLOEXEC)
            stack.callback(os.close, descriptor)
            return f"/proc/self/fd/{descriptor}"

        lower = ":".join(short(layer) for layer in reversed(layers))
        writable = f"upperdir={short(scratch / 'upper')},workdir={short(scratch / 'work')}"
        # Without `volatile`, each container's end would sync the whole disk.
        mount("overlay", point, "overlay", options=f"lowerdir={lower},{writable},userxattr,volatile")
