"""Walks and removes directory trees of any depth.

`os.walk` and `shutil.rmtree` recurse, and so fail on a tree that any pod can make. These functions hold one
descriptor, build no long path and follow no symbolic link.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    """Use it as in `os.stat(name, dir_fd=parent)`, and only until the walk goes on."""

    parent: int
    name: str
    is_directory: bool


class _Level(NamedTuple):
    name: str
    status: os.stat_result
    unvisited: list[tuple[str, bool]]


def walk(top: Path, should_enter: Callable[[Entry], bool] = lambda _: True) -> Iterator[Entry]:
    """Yields everything in `top`, each directory after its contents, and `top` last.

    A directory that `should_enter` turns down, or that vanishes meanwhile, is left out.
    """
    is_directory = stat.S_ISDIR(top.lstat().st_mode)
    current = os.open(top.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        levels = [_Level("", os.fstat(current), [(top.name, is_directory)])]
        while levels[-1].unvisited or len(levels) > 1:
            if not levels[-1].unvisited:
                finished = levels.pop()
                current = step(current, "..", os.O_PATH)
                # `top` itself may be moved: only its name is then out of date.
                if len(levels) > 1 and not os.path.samestat(os.fstat(current), levels[-1].status):
                    raise OSError(errno.ESTALE, "a directory in it was moved meanwhile", str(top))
                if os.path.samestat(os.fstat(current), levels[-1].status):
                    yield Entry(current, finished.name, True)
                continue
            entry = Entry(current, *levels[-1].unvisited.pop())
            if not entry.is_directory:
                yield entry
            elif should_enter(entry):
                with suppress(FileNotFoundError):
                    current = step(current, entry.name, os.O_RDONLY)
                    levels.append(_Level(entry.name, os.fstat(current), _list(current)))
    finally:
        os.close(current)


def remove(top: Path) -> None:
    """Removes a file or a tree, if it exists. It fails at a mount point, whose files are someone else's."""
    if not os.path.lexists(top):
        return
    try:
        with suppress(FileNotFoundError):  # someone else removed `top` first
            for parent, name, is_directory in walk(top, _remains_after_rmdir):
                with suppress(FileNotFoundError):
                    (os.rmdir if is_directory else os.unlink)(name, dir_fd=parent)
    except OSError as error:
        cause = "something is mounted there" if error.errno == errno.EBUSY else error.strerror
        raise OSError(error.errno, f"cannot remove {error.filename!r}: {cause}", str(top)) from None


def _remains_after_rmdir(directory: Entry) -> bool:
    """`rmdir` tells a mount point from a full directory, even a bind mount of the same filesystem."""
    try:
        os.rmdir(directory.name, dir_fd=directory.parent)
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return True
    return False


def step(directory: int, name: str, access: int) -> int:
    """Trades the descriptor of `directory` for that of `name` in it."""
    opened = os.open(name, access | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=directory)
    os.close(directory)
    return opened


def _list(directory: int) -> list[tuple[str, bool]]:
    with os.scandir(directory) as entries:
        return [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]
