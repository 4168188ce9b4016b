"""The timeline on disk: an entry of JSON on each line. Everything here blocks."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import orjson

from covey.api.objects import Obj
from covey.ops.timeline.entries import cluster_entry

log = logging.getLogger(__name__)

ROTATE_AT = 8 << 20
#: Starts each file but a cluster's first, so that a reader can tell when an earlier one is gone.
_CONTINUED = b"\n"


def encode(entry: Obj) -> bytes:
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)


class Journal:
    """Rotation keeps the current file and the one before it. A full disk loses entries."""

    def __init__(self, directory: Path, rotate_at: int = ROTATE_AT) -> None:
        self._path = directory / "timeline.jsonl"
        self._rotated_path = directory / "timeline.1.jsonl"
        self._rotate_at = rotate_at
        self._warned = False

    def append(self, lines: Sequence[bytes]) -> None:
        data = b"".join(lines)
        try:
            self._make_directory()
            with self._path.open("a+b") as file:
                size = file.tell()
                is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write(b"\n" + data if is_torn else data)
            if size + len(data) >= self._rotate_at:
                self._rotated_path.unlink(missing_ok=True)  # ext4 flushes a file that replaces another
                self._path.rename(self._rotated_path)
                self._path.write_bytes(_CONTINUED)
        except OSError as error:
            if not self._warned:
                log.warning("losing entries of the timeline: %s", error)
            self._warned = True

    def read(self) -> list[Obj]:
        """Returns the entries by time. If earlier ones were dropped, the first says so."""
        files: dict[int, bytes] = {}  # by inode, since a rotation may come between the two
        for path in (self._path, self._rotated_path):
            with suppress(FileNotFoundError), path.open("rb") as file:
                files[os.fstat(file.fileno()).st_ino] = file.read()
        data, entries = b"\n".join(filter(None, reversed(files.values()))), []
        for line in data.split(b"\n"):
            with suppress(ValueError):  # torn by a crash or a full disk
                entries.append(orjson.loads(line))
        entries.sort(key=lambda entry: entry["time"])
        if entries and data.startswith(_CONTINUED):
            text = f"earlier entries were dropped: at least the last {ROTATE_AT >> 20} MiB are kept"
            entries.insert(0, {"time": entries[0]["time"], **cluster_entry("Cut", text)})
        return entries

    def _make_directory(self) -> None:
        """Makes the history's directories, but never the cluster's own, which a user may have removed."""
        if not self._path.parent.is_dir():
            self._path.parent.parent.mkdir(exist_ok=True)
            self._path.parent.mkdir(exist_ok=True)
