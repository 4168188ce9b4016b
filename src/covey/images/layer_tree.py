"""Builds the directory tree of one overlay layer, on top of the layers already unpacked.

A path from an archive is never passed to the kernel as it is. It is resolved one name at a time, with links
followed as if the image were the root, so every path that is written consists of this layer's directories.
"""

import os
import shutil
import stat
from collections.abc import Sequence
from typing import NamedTuple

from covey.images.errors import BadImage

_MAX_LINKS = 40
_MAX_DEPTH = 255


class Attributes(NamedTuple):
    mode: int
    uid: int
    gid: int
    mtime: float


class Directory(NamedTuple):
    path: str
    #: The same directory in each lower layer that shows through, topmost first.
    below: tuple[str, ...]


class LayerTree:
    def __init__(self, root: str, lower: Sequence[str]) -> None:
        """`lower` lists the directories of the layers below, lowest first."""
        self._root = Directory(root, tuple(reversed(lower)))
        self._walked: dict[tuple[str, ...], Directory] = {}
        #: These are applied last, because writing changes a directory's time and its mode may forbid writing.
        self.directories: dict[str, Attributes] = {}
        self._make(root, self._root.below)

    def walk(self, names: tuple[str, ...]) -> Directory:
        """Returns the directory that `names` lead to in the image, creating it in this layer if needed."""
        if known := self._walked.get(names):
            return known
        trail, ahead, links = [self._root], list(reversed(names)), 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                trail = trail[:-1] or trail
            elif name in ("", "."):
                continue
            elif (found := self.find(trail[-1], name)) and os.path.islink(found):
                target, links = os.readlink(found), links + 1
                trail = trail[:1] if target.startswith("/") else trail
                ahead += reversed(target.split("/"))
            elif found and not os.path.isdir(found):
                raise BadImage("a parent is not a directory")
            else:
                trail.append(self.directory(trail[-1], name))
            if links > _MAX_LINKS or len(trail) > _MAX_DEPTH:
                raise BadImage("too many levels of links or directories")
        self._walked[names] = trail[-1]
        return trail[-1]

    def find(self, parent: Directory, name: str) -> str | None:
        """Returns the path of the image's entry of this name, in this layer or a lower one."""
        return _visible((parent.path, *parent.below), name)

    def directory(self, parent: Directory, name: str) -> Directory:
        """Keep the directory of this name, or replace whatever else has the name."""
        made = Directory(f"{parent.path}/{name}", _merged(parent.below, name))
        kind = _kind(made.path)
        if kind != stat.S_IFDIR:
            self.clear_path(parent, name)
            self._make(made.path, () if kind else made.below)
            if kind:  # what was there had already hidden the lower directory
                self.hide_children(made)
            elif not made.below:
                self._walked.clear()  # it may cover a link
        return made

    def clear_path(self, parent: Directory, name: str) -> str:
        """Removes this layer's entry of this name, if there is one, and returns its path."""
        path = f"{parent.path}/{name}"
        if kind := _kind(path):
            self._walked.clear()
            if kind == stat.S_IFDIR:
                shutil.rmtree(path)
                self.directories = {
                    other: attributes
                    for other, attributes in self.directories.items()
                    if not f"{other}/".startswith(f"{path}/")
                }
            else:
                os.unlink(path)
        elif parent.below and _visible(parent.below, name):
            self._walked.clear()
        return path

    def hide(self, parent: Directory, name: str) -> None:
        """Hide what lower layers have of this name, and nothing of this layer's."""
        path = f"{parent.path}/{name}"
        kind = _kind(path)
        if kind == stat.S_IFDIR:
            self.hide_children(Directory(path, _merged(parent.below, name)))
        elif not kind and _visible(parent.below, name):  # overlayfs would list a whiteout that hides nothing
            os.mknod(path, stat.S_IFCHR, 0)
            self._walked.clear()

    def hide_children(self, directory: Directory) -> None:
        """Hides each lower entry with a whiteout of its own.

        The opaque attribute is not used: it has no effect on a root, and not every filesystem can store it.
        """
        for name in {name for lower in directory.below for name in os.listdir(lower)}:
            self.hide(directory, name)

    def _make(self, path: str, like: Sequence[str]) -> None:
        """A directory that the archive only implies keeps the attributes that it has below."""
        os.mkdir(path, 0o700)
        if like:
            was = os.lstat(like[0])
            self.directories[path] = Attributes(
                stat.S_IMODE(was.st_mode), was.st_uid, was.st_gid, was.st_mtime
            )
        else:
            self.directories[path] = Attributes(0o755, 0, 0, 0)


def _kind(path: str) -> int:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except FileNotFoundError:
        return 0


def _visible(directories: Sequence[str], name: str) -> str | None:
    for directory in directories:
        if kind := _kind(path := f"{directory}/{name}"):
            return None if kind == stat.S_IFCHR else path  # whiteouts are the only devices
    return None


def _merged(directories: Sequence[str], name: str) -> tuple[str, ...]:
    merged = []
    for directory in directories:
        kind = _kind(path := f"{directory}/{name}")
        if kind == stat.S_IFDIR:
            merged.append(path)
        elif kind:
            break
    return tuple(merged)
