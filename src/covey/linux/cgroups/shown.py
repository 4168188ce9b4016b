"""Plain files that show a container the limits for which it has no cgroup.

They are mounted over a real cgroup mount, because the JVM, Go and .NET look for one in mountinfo first.
"""

import os
from collections.abc import Collection
from pathlib import Path

from covey.linux.cgroups.files import Limits, shown_files
from covey.linux.cgroups.layout import CONTROLLERS, ROOT, Layout


class ShownFiles:
    """Every call here blocks."""

    def __init__(self, layout: Layout, directory: Path, limits: Limits, real_files: Collection[str]) -> None:
        """`real_files` names the files of the v2 cgroup that the container runs in."""
        self._version = layout.version
        self._written: dict[Path, str] = {}
        missing = [c for c in layout.mount_points if c not in layout.parents]
        #: What to mount, by its path in the container.
        self.mounts: dict[str, Path] = {}
        self._directories: dict[str, Path] = {}
        if layout.version == 1:
            self._directories = {c: directory / c for c in missing}
            # Without the slash, crun would leave out the real mount beneath.
            self.mounts = {f"{layout.mount_points[c]}/": directory / c for c in missing}
            return
        # A file can be mounted only over one that exists. That is the better way: .NET checks the
        # directory's filesystem type.
        names = {c: shown_files(2, c, limits, 0).keys() for c in missing}
        if all(next(iter(names[c])) in real_files for c in limits.controllers if c in missing):
            self._directories = dict.fromkeys(missing, directory)
            self.mounts = {f"{ROOT}/{n}": directory / n for c in missing for n in names[c] if n in real_files}
        else:
            self._directories = dict.fromkeys(CONTROLLERS, directory)
            self.mounts = {ROOT: directory}

    @property
    def shows_memory(self) -> bool:
        return "memory" in self._directories

    def write(self, limits: Limits, used: int) -> None:
        for controller, directory in self._directories.items():
            files = shown_files(self._version, controller, limits, used)
            if self._version == 2:
                files["cgroup.controllers"] = " ".join(CONTROLLERS)
            for name, text in files.items():
                self._write(directory / name, f"{text}\n")

    def _write(self, path: Path, text: str) -> None:
        """Writes in place, as the file may be a mount, and so that a reader never finds it empty."""
        before = self._written.get(path)
        if before is None:
            path.parent.mkdir(parents=True, exist_ok=True)
        if text != before:
            with open(
                os.open(path, os.O_WRONLY | os.O_CREAT | os.O_CLOEXEC, 0o644), "wb", buffering=0
            ) as file:
                file.write(text.ljust(len(before or ""), "\n").encode())
                file.truncate(len(text))
            self._written[path] = text
