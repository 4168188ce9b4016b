"""Extracts a layer's archive into a directory for overlayfs, like containerd's archive.Apply."""

import os
import posixpath
import shutil
import threading
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tarfile import TarInfo
from typing import IO, BinaryIO

from covey.images.compression import CHUNK_BYTES, CORRUPT_STREAM_ERRORS, decompressed, tar_entries
from covey.images.errors import BadImage, sanitize
from covey.images.layer_tree import Attributes, Directory, LayerTree
from covey.images.manifests import Digester, digest_of
from covey.linux.ids import current_id_map

_WHITEOUT, _OPAQUE, _AUFS_PRIVATE = ".wh.", ".wh..wh..opq", ".wh..wh."
_XATTR = "SCHILY.xattr."
_NOBODY = 65534
#: The reader gains while small files are written, and loses on large ones.
_CHUNKS_AHEAD = 32


@dataclass(frozen=True, slots=True)
class FileOwners:
    """The ids that this process can give to files."""

    uids: range
    gids: range
    #: Identifies the id map, because a layer unpacked under another map has different owners.
    label: str

    @classmethod
    def current(cls) -> "FileOwners":
        uid, gid, have = os.geteuid(), os.getegid(), current_id_map()
        maps = b"".join(Path("/proc/self", name).read_bytes() for name in ("uid_map", "gid_map"))
        label = digest_of(b"%d %d %s" % (uid, gid, maps))[-8:]
        if uid == 0 and have.has_subordinates:
            return cls(range(have.uids), range(have.gids), label)
        return cls(range(uid, uid + 1), range(gid, gid + 1), label)

    def nearest(self, uid: int, gid: int) -> tuple[int, int]:
        return _nearest(uid, self.uids), _nearest(gid, self.gids)


def _nearest(wanted: int, available: range) -> int:
    return wanted if wanted in available else _NOBODY if _NOBODY in available else available[0]


def _read_ahead(stream: BinaryIO, digester: Digester, stop: threading.Event) -> Generator[bytes, None, None]:
    """Decompresses and hashes the next chunks on another core, while the caller writes out this one."""

    def read() -> bytes:
        digester.update(chunk := stream.read(CHUNK_BYTES))
        return chunk

    with ThreadPoolExecutor(1, "unpack-reader") as reader:
        ahead = deque(reader.submit(read) for _ in range(_CHUNKS_AHEAD))
        while chunk := ahead.popleft().result():
            if stop.is_set():
                raise BadImage("unpacking was cancelled")
            ahead.append(reader.submit(read))
            yield chunk


def unpack(
    archive: Path,
    diff_id: str,
    target: Path,
    lower: Sequence[Path],
    owners: FileOwners,
    stop: threading.Event,
) -> None:
    """Extracts `archive` into `target`, on top of `lower`. After a failure the caller removes `target`."""
    tree, digester = LayerTree(str(target), list(map(str, lower))), Digester(diff_id)
    try:
        with open(archive, "rb") as file, closing(_read_ahead(decompressed(file), digester, stop)) as chunks:
            first = next(chunks, b"")  # an empty file is an empty layer
            for entry, content in tar_entries(chain([first], chunks)) if first else ():
                try:
                    _apply(tree, entry, content, owners)
                except (BadImage, OSError, OverflowError, ValueError) as error:
                    cause = getattr(error, "strerror", None) or error
                    raise BadImage(f"cannot unpack {sanitize(entry.name)!r}: {cause}") from None
            for _ in chunks:  # the digest covers the padding
                pass
        digester.verify(diff_id, "the unpacked layer")
        for path, attributes in reversed(tree.directories.items()):
            _set_attributes(path, attributes, owners)
    except (*CORRUPT_STREAM_ERRORS, OverflowError, ValueError) as error:
        raise BadImage(f"a layer is not a sound tar archive: {sanitize(error)}") from None


def _names(path: str) -> tuple[str, ...]:
    names = tuple(posixpath.normpath(path.lstrip("/")).split("/"))
    if names[0] == "..":
        raise BadImage("it leads out of the image")
    return () if names == (".",) else names


def _apply(tree: LayerTree, entry: TarInfo, content: IO[bytes] | None, owners: FileOwners) -> None:
    names = _names(entry.name)
    attributes = Attributes(entry.mode & 0o7777, entry.uid, entry.gid, entry.mtime)
    if not names:
        if not entry.isdir():
            raise BadImage("the root must be a directory")
        tree.directories[tree.walk(()).path] = attributes
        return
    parent, name = tree.walk(names[:-1]), names[-1]
    if name.startswith(_WHITEOUT):
        _white_out(tree, parent, name)
    elif entry.isdir():
        tree.directories[tree.directory(parent, name).path] = attributes
    elif entry.islnk():
        _hard_link(tree, parent, name, _names(entry.linkname))
    elif content is not None:
        with open(path := tree.clear_path(parent, name), "xb") as file:
            shutil.copyfileobj(content, file, CHUNK_BYTES)
        _set_attributes(path, attributes, owners)
        _set_extended_attributes(path, entry)
    elif entry.issym():
        os.symlink(entry.linkname, path := tree.clear_path(parent, name))
        _set_attributes(path, attributes, owners, is_link=True)
    elif entry.isfifo():
        os.mkfifo(path := tree.clear_path(parent, name))
        _set_attributes(path, attributes, owners)
    # Devices are left out: only the real root can make them, and a container gets its own /dev.


def _white_out(tree: LayerTree, parent: Directory, marker: str) -> None:
    name = marker.removeprefix(_WHITEOUT)
    if marker == _OPAQUE:
        tree.hide_children(parent)
    elif name in ("", ".", ".."):
        raise BadImage("a whiteout must name an entry of its directory")
    elif not marker.startswith(_AUFS_PRIVATE):
        tree.hide(parent, name)


def _hard_link(tree: LayerTree, parent: Directory, name: str, target: tuple[str, ...]) -> None:
    source_parent = tree.walk(target[:-1])
    source = tree.find(source_parent, target[-1]) if target else None
    if source is None:
        raise BadImage("the target of its hard link is not in the image")
    if source != f"{parent.path}/{name}":
        os.link(source, tree.clear_path(parent, name), follow_symlinks=False)


def _set_attributes(path: str, attributes: Attributes, owners: FileOwners, *, is_link: bool = False) -> None:
    # This is needed even with a single id: a set-group-id cache would pass on a group that is not mapped.
    os.chown(path, *owners.nearest(attributes.uid, attributes.gid), follow_symlinks=False)
    if not is_link:
        os.chmod(path, attributes.mode)  # after chown, which clears set-id bits
    os.utime(path, (attributes.mtime, attributes.mtime), follow_symlinks=False)


def _set_extended_attributes(path: str, entry: TarInfo) -> None:
    for header, value in entry.pax_headers.items():
        name = header.removeprefix(_XATTR)
        ordinary = name.startswith("user.") and not name.startswith("user.overlay.")
        if name != header and (ordinary or name == "security.capability"):
            with suppress(OSError):  # as other runtimes do where the filesystem has none
                os.setxattr(path, name, value.encode(errors="surrogateescape"), follow_symlinks=False)
