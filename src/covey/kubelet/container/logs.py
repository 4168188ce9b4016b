"""Keeps container logs in the CRI's format: `TIME stdout F|P TEXT`, where P marks a partial line."""

import logging
import os
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import ExitStack, suppress
from io import BufferedReader
from pathlib import Path

from covey.client.pod_streams import LogOptions
from covey.kubelet.notifier import Notifier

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


class ContainerLog:
    """The log of one container instance. Rotation keeps the current file and the one before it."""

    def __init__(self, path: Path, *, live: bool = False, rotate_at: int = ROTATE_AT) -> None:
        self._path = path
        self._rotated_path = path.with_name(f"{path.name}.1")
        self._rotate_at = rotate_at
        self._run_worker = live
        self._partial_line = b""
        self._rotations = 0
        self._lost_output = False
        self._notifier = Notifier()

    def write(self, data: bytes) -> None:
        lines, newline, self._partial_line = (self._partial_line + data).rpartition(b"\n")
        prefix = _timestamp(time.time_ns()) + b" stdout F "
        if newline:
            self._append(prefix + lines.replace(b"\n", b"\n" + prefix) + b"\n")
        if len(self._partial_line) >= _LONGEST_ENTRY:
            self._flush_partial_line()

    def close(self) -> None:
        self._flush_partial_line()
        self._run_worker = False
        self._notifier.notify()

    def remove(self) -> None:
        for path in (self._path, self._rotated_path):
            path.unlink(missing_ok=True)

    def last_lines(self, count: int) -> bytes:
        with ExitStack() as stack:
            files = self._open(stack)
            _seek_tail(files, count)
            return b"".join(_render(file.readlines(), b"", timestamps=False) for file in files)

    async def read(self, options: LogOptions) -> AsyncGenerator[bytes, None]:
        since = b"" if options.since is None else _timestamp(int(max(0, options.since) * 1e9))
        left, mid_line = options.limit_bytes, False
        entries = self._entries(options.tail_lines, follow=options.follow)
        try:
            async for batch in entries:
                text = _render(batch, since, timestamps=options.timestamps, mid_line=mid_line)[:left]
                mid_line = batch[-1][_TAG : _TAG + 1] == b"P"
                if text:
                    yield text
                if left is not None and (left := left - len(text)) <= 0:
                    return
        finally:
            await entries.aclose()

    async def _entries(self, tail: int | None, *, follow: bool) -> AsyncGenerator[list[bytes], None]:
        rotations_read = None
        while True:
            with ExitStack() as stack:
                files = self._open(stack)
                if rotations_read is None and tail is not None:
                    _seek_tail(files, tail)
                elif rotations_read == self._rotations - 1:
                    files = files[-1:]  # the older one is what was just read
                rotations_read = self._rotations
                for file in files:
                    while batch := file.readlines(_BLOCK):
                        yield batch
                        await self._notifier.wait(0)  # a long log must not hold up the event loop
                while follow:
                    if files and (batch := files[-1].readlines(_BLOCK)):
                        yield batch
                    elif self._rotations != rotations_read:
                        break
                    elif self._run_worker:
                        await self._notifier.wait()
                    else:
                        return
                else:
                    return

    def _open(self, stack: ExitStack) -> list[BufferedReader]:
        if self._run_worker:
            self._append(b"")
        return [
            stack.enter_context(path.open("rb")) for path in (self._rotated_path, self._path) if path.exists()
        ]

    def _flush_partial_line(self) -> None:
        if self._partial_line:
            self._append(_timestamp(time.time_ns()) + b" stdout P " + self._partial_line + b"\n")
            self._partial_line = b""

    def _append(self, entries: bytes) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(entries)
                full = file.tell() >= self._rotate_at
            if full:
                self._path.replace(self._rotated_path)
                self._rotations += 1
                self._path.touch()
        except OSError as error:  # a full disk must not stop the container
            if not self._lost_output:
                log.warning("losing a container's output: %s", error)
            self._lost_output = True
        if entries:
            self._notifier.notify()


def _render(entries: list[bytes], since: bytes, *, timestamps: bool, mid_line: bool = False) -> bytes:
    parts = []
    for entry in entries:
        partial = entry[_TAG : _TAG + 1] == b"P"
        if entry[:_TIME] >= since:
            if timestamps and not mid_line:
                parts.append(entry[: _TIME + 1])
            parts.append(entry[_TEXT:-1] if partial else entry[_TEXT:])
        mid_line = partial
    return b"".join(parts)


def _seek_tail(files: list[BufferedReader], count: int) -> None:
    """Position the files, oldest first, so that reading them all gives the last `count` entries."""
    for file in reversed(files):
        start = file.seek(0, os.SEEK_END)
        with suppress(StopIteration):
            starts = _entry_starts_backwards(file.fileno(), start)
            while count > 0:
                start, count = next(starts), count - 1
        file.seek(start)


def _entry_starts_backwards(descriptor: int, size: int) -> Iterator[int]:
    end = size - 1  # the final newline starts nothing
    while end > 0:
        offset = max(0, end - _BLOCK)
        block, end = os.pread(descriptor, end - offset, offset), offset
        at = len(block)
        while (at := block.rfind(b"\n", 0, at)) >= 0:
            yield offset + at + 1
    if size:
        yield 0
