"""A container's log on disk, in the CRI's format: `TIME stdout F|P TEXT`, where P marks a partial line.

Everything here blocks. `logs.py` calls it from one thread, so that reads never race with a rotation.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

log = logging.getLogger(__name__)

ROTATE_AT = 10 << 20
_LONGEST_ENTRY = 16 << 10
_BLOCK = 64 << 10
_TIME = len("2006-01-02T15:04:05.000000000Z")
_TAG = _TIME + len(" stdout ")
_TEXT = _TAG + len("F ")


def _timestamp(nanoseconds: int) -> bytes:
    seconds, rest = divmod(nanoseconds, 10**9)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{rest:09}Z", time.gmtime(seconds)).encode()


class LogFile:
    """Rotation keeps the current file and the one before it. A full disk loses whole lines."""

    def __init__(self, path: Path, rotate_at: int = ROTATE_AT) -> None:
        self.path = path
        self.rotated_path = path.with_name(f"{path.name}.1")
        #: Exists once a rotation has dropped a file.
        self._cut_marker = path.with_name(f"{path.name}.cut")
        self.rotations = 0
        self._rotate_at = rotate_at
        #: By stream, so that lines stay whole. As on Kubernetes, only a partial entry joins the other stream.
        self._partial_lines: dict[int, bytes] = {}
        self._ends_mid_line = False
        self._lost_line_starts: set[int] = set()
        self._lost_last_write = False
        self._warned = False

    def write(self, data: bytes, nanoseconds: int, stream: int = 1) -> int:
        """Stores output, of which an empty chunk is the end. Returns the size of the entries made."""
        streams = [stream] if data else sorted(self._partial_lines)
        return sum(self._write_stream(data, nanoseconds, each) for each in streams)

    def _write_stream(self, data: bytes, nanoseconds: int, stream: int) -> int:
        text = self._partial_lines.pop(stream, b"") + data
        if stream in self._lost_line_starts:
            _, newline, text = text.partition(b"\n")
            if newline:
                self._lost_line_starts.remove(stream)
        lines, newline, partial_line = text.rpartition(b"\n")
        prefix = _timestamp(nanoseconds) + b" stdout "
        entries = prefix + b"F " + lines.replace(b"\n", b"\n" + prefix + b"F ") + b"\n" if newline else b""
        ends_mid_line = len(partial_line) >= (_LONGEST_ENTRY if data else 1)
        if ends_mid_line:
            entries += prefix + b"P " + partial_line + b"\n"
        else:
            self._partial_lines[stream] = partial_line
        if not entries:
            return 0
        if self._lost_last_write and self._ends_mid_line:  # or the next line would be joined to it
            entries = prefix + b"F \n" + entries
        self._lost_last_write = not self._append(entries)
        if not self._lost_last_write:
            self._ends_mid_line = ends_mid_line
        elif ends_mid_line:
            self._lost_line_starts.add(stream)
        return len(entries)

    def remove(self) -> None:
        for path in (self.path, self.rotated_path, self._cut_marker):
            path.unlink(missing_ok=True)

    def read_end(self, max_bytes: int) -> tuple[bytes, bool]:
        """Returns the last whole entries that fit, and whether there were earlier ones.

        Another process may call this while the log is written.
        """
        data, seen = b"", set[int]()
        for path in (self.path, self.rotated_path):
            with suppress(FileNotFoundError), path.open("rb") as file:
                stat = os.fstat(file.fileno())
                if stat.st_ino not in seen:  # or it was rotated just now
                    seen.add(stat.st_ino)
                    file.seek(max(0, stat.st_size - (max_bytes + 1 - len(data))))
                    data = file.read(max_bytes + 1 - len(data)) + data
        if too_long := len(data) > max_bytes:
            data = data.partition(b"\n")[2]
        return data[: data.rfind(b"\n") + 1], too_long or (bool(data) and self._cut_marker.exists())

    def _append(self, entries: bytes) -> bool:
        """Stores all of the entries or none."""
        try:
            with self.path.open("ab", buffering=0) as file:
                start = file.tell()
                try:
                    while entries:
                        entries = entries[file.write(entries) :]
                except OSError:
                    file.truncate(start)
                    raise
                is_full = file.tell() >= self._rotate_at
        except OSError as error:  # a full disk must not stop the container
            if not self._warned:
                log.warning("losing a container's output: %s", error)
            self._warned = True
            return False
        if is_full:
            with suppress(OSError):
                if self.rotations:
                    self._cut_marker.touch()
            with suppress(OSError):
                self.rotated_path.unlink(missing_ok=True)  # ext4 flushes a file that replaces another
                self.path.rename(self.rotated_path)
                self.rotations += 1
        return True


class LogReader:
    """Reads a log a block at a time. It stays in step across a rotation."""

    def __init__(
        self, source: LogFile, *, tail: int | None, since: float | None = None, timestamps: bool = False
    ) -> None:
        self._source, self._tail, self._timestamps = source, tail, timestamps
        self._since = b"" if since is None else _timestamp(int(max(0, since) * 1e9))
        self._files: list[BufferedReader] = []
        #: How many rotations the log had been through when the newest file opened was its current one.
        self._opened_at = -2
        self._mid_line = False

    def read(self, *, follow: bool) -> bytes | None:
        """Returns None at the end. Without `follow`, it opens no file made after its first call."""
        if self._opened_at == -2 or (follow and len(self._files) < 2):
            self._open_new_files()
        while self._files:
            if entries := self._files[0].readlines(_BLOCK):
                return self._render(entries)
            if len(self._files) == 1:
                break
            self._files.pop(0).close()
            if follow and len(self._files) == 1:
                self._open_new_files()
        return None

    def close(self) -> None:
        while self._files:
            self._files.pop().close()

    def _open_new_files(self) -> None:
        source = self._source
        for number, path in ((source.rotations - 1, source.rotated_path), (source.rotations, source.path)):
            if number > self._opened_at:
                with suppress(FileNotFoundError):
                    self._files.append(path.open("rb"))
                    self._opened_at = number
        if self._tail is not None:
            _seek_tail(self._files, self._tail)
            self._tail = None

    def _render(self, entries: list[bytes]) -> bytes:
        parts = []
        for entry in entries:
            partial = entry[_TAG : _TAG + 1] == b"P"
            if entry[:_TIME] >= self._since and entry.endswith(b"\n"):  # a crash may have cut the last
                if self._timestamps and not self._mid_line:
                    parts.append(entry[: _TIME + 1])
                parts.append(entry[_TEXT:-1] if partial else entry[_TEXT:])
            self._mid_line = partial
        return b"".join(parts)


def timed_lines(entries: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields each line of stored entries as its RFC 3339 time and its text, with partial entries joined."""
    stamp, parts = b"", list[bytes]()
    for entry in entries.split(b"\n")[:-1]:
        stamp = stamp if parts else entry[:_TIME]
        parts.append(entry[_TEXT:])
        if entry[_TAG : _TAG + 1] != b"P":
            yield stamp, b"".join(parts)
            parts.clear()
    if parts:
        yield stamp, b"".join(parts)


def _seek_tail(files: list[BufferedReader], count: int) -> None:
    """Positions the files, oldest first, so that reading them all gives the last `count` entries."""
    for file in reversed(files):
        size = file.seek(0, os.SEEK_END)
        if size and count:
            start, count = _start_of_last_entries(file.fileno(), size, count)
            file.seek(start)


def _start_of_last_entries(descriptor: int, size: int, count: int) -> tuple[int, int]:
    """Returns the offset, and how many of `count` the file lacks."""
    end = size - 1  # the final newline starts nothing
    while end > 0:
        offset = max(0, end - _BLOCK)
        block, end = os.pread(descriptor, end - offset, offset), offset
        if (found := block.count(b"\n")) >= count:
            return offset + len(block.rsplit(b"\n", count)[0]) + 1, 0
        count -= found
    return 0, count - 1
