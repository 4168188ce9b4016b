"""Writes a projected volume like upstream's AtomicWriter, so that readers never see a partial update."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from covey.kubelet.volumes.files import FileProjection


def write_payload(directory: Path, files: Mapping[str, FileProjection], group: int | None) -> None:
    """Writes the files to a new timestamped directory, then swaps the `..data` link to point at it."""
    data, staged = directory / "..data", directory / "..data_tmp"
    previous = directory / data.readlink() if data.is_symlink() else None
    version = directory / time.strftime(f"..%Y_%m_%d_%H_%M_%S.{time.time_ns() % 10**9}", time.gmtime())
    try:
        _write(version, files, group)
    except OSError:
        shutil.rmtree(version, ignore_errors=True)
        raise
    staged.symlink_to(version.name)
    staged.replace(data)
    visible = {path.partition("/")[0] for path in files}
    present = set(os.listdir(directory))
    for name in visible - present:
        (directory / name).symlink_to(f"..data/{name}")
    for name in present - visible - {"..data"}:
        if (directory / name).is_symlink():  # anything else is a mount point
            (directory / name).unlink()
    if previous:
        shutil.rmtree(previous)


def _write(version: Path, files: Mapping[str, FileProjection], group: int | None) -> None:
    version.mkdir(parents=True)
    directories = {version.parent, version}
    for path, (content, mode) in files.items():
        for parent in reversed(Path(path).parents[:-1]):
            (version / parent).mkdir(exist_ok=True)
            directories.add(version / parent)
        (file := version / path).write_bytes(content)
        file.chmod(mode if group is None else mode | 0o440)
        if group is not None:
            os.chown(file, -1, group)
    for directory in directories:
        directory.chmod(0o755)
