"""Writes a projected volume like upstream's AtomicWriter, so that readers never see a partial update."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from covey.kubelet.volumes.files import FileProjection
from covey.linux import file_tree

Payload = Mapping[str, FileProjection]

#: Up to this many, every file is rewritten at each change, as upstream. A file watcher can tell.
MAX_FILES_REWRITTEN = 100
#: The update of a larger volume takes about this much of a core, so that it keeps no request waiting.
_LARGE_UPDATE_SHARE = 0.2


def write_payload(directory: Path, files: Payload, group: int | None, current: Payload | None = None) -> None:
    """Writes the files to a new timestamped directory, then swaps the `..data` link to point at it.

    `current` is what the volume holds. In a large volume, the files that stay the same are linked.
    """
    data, staged = directory / "..data", directory / "..data_tmp"
    previous = directory / data.readlink() if data.is_symlink() else None
    version = directory / time.strftime(f"..%Y_%m_%d_%H_%M_%S.{time.time_ns() % 10**9}", time.gmtime())
    reusable = current if current and previous and len(files) > MAX_FILES_REWRITTEN else {}
    version.mkdir(parents=True)
    try:
        version.chmod(_directory_mode(group))
        _write(version, files, group, previous or version, reusable)
        staged.unlink(missing_ok=True)
        staged.symlink_to(version.name)
        staged.replace(data)
    except OSError:
        file_tree.remove(version)
        raise
    if current is None or current.keys() != files.keys():
        _update_visible_links(directory, {path.partition("/")[0] for path in files})
    if previous:
        for path in _paced(reusable):
            with suppress(OSError):  # the next step reports it
                os.unlink(f"{previous}/{path}")
        file_tree.remove(previous)


def _paced(paths: Iterable[str]) -> Iterator[str]:
    began = time.thread_time()
    for count, path in enumerate(paths, 1):
        yield path
        if count % MAX_FILES_REWRITTEN == 0:
            time.sleep((time.thread_time() - began) * (1 / _LARGE_UPDATE_SHARE - 1))
            began = time.thread_time()


def _write(version: Path, files: Payload, group: int | None, previous: Path, reusable: Payload) -> None:
    with ExitStack() as stack:
        new, old = (_open_directory(path, stack) for path in (version, previous))
        directories: set[str] = set()
        for path in _paced(files) if reusable else files:
            file, end = files[path], 0
            while end := path.find("/", end) + 1:
                if (parent := path[:end]) not in directories:
                    os.mkdir(parent, dir_fd=new)
                    os.chmod(parent, _directory_mode(group), dir_fd=new)
                    directories.add(parent)
            if reusable.get(path) == file:
                os.link(path, path, src_dir_fd=old, dst_dir_fd=new)
            else:
                _write_file(new, path, file, group)


def _directory_mode(group: int | None) -> int:
    return 0o755 if group is None else 0o2755


def _open_directory(path: Path, stack: ExitStack) -> int:
    descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)
    stack.callback(os.close, descriptor)
    return descriptor


def _write_file(directory: int, path: str, file: FileProjection, group: int | None) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
    try:
        left = file.content
        while left:
            left = left[os.write(descriptor, left) :]
        os.fchmod(descriptor, file.mode if group is None else file.mode | 0o440)
        if group is not None or file.owner > 0:
            os.fchown(descriptor, file.owner, -1 if group is None else group)
    finally:
        os.close(descriptor)


def _update_visible_links(directory: Path, visible: set[str]) -> None:
    present = set(os.listdir(directory))
    for name in visible - present:
        os.symlink(f"..data/{name}", f"{directory}/{name}")
    for name in present - visible - {"..data"}:
        if (directory / name).is_symlink():  # anything else is a mount point
            (directory / name).unlink()
