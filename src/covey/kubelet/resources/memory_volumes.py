"""Gives each emptyDir in memory that has a size a tmpfs of its own, so that a write past it gets ENOSPC."""

from collections.abc import Mapping
from pathlib import Path

from covey.linux.syscalls import Mount, mount, unmount


class MemoryVolumes:
    """Its methods block."""

    def __init__(self, directory: Path, sizes: Mapping[str, int]) -> None:
        self._sizes = {directory / name: size for name, size in sizes.items()}
        self._mounted: set[Path] = set()

    def __bool__(self) -> bool:
        return bool(self._sizes)

    def mount(self) -> None:
        for path in self._sizes.keys() - self._mounted:
            path.mkdir(parents=True, exist_ok=True)
            mount("tmpfs", path, "tmpfs", Mount.NO_DEV, f"size={self._sizes[path]}")
            self._mounted.add(path)

    def unmount(self) -> None:
        while self._mounted:
            unmount(self._mounted.pop())
