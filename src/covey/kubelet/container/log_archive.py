"""Keeps the logs that the kubelet would remove: those of deleted pods, and of runs before the previous one.

Each is a file NUMBER_UID_CONTAINER_RUN.log, which holds a line of JSON and then the end of the log, in the
format of `log_file.py`. Numbers count up from 0 and the lowest go first, so the lowest that is left says how
many were dropped. Everything here blocks.
"""

import logging
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from covey.kubelet.container.log_file import LogFile

log = logging.getLogger(__name__)

MAX_RUN_BYTES = 1 << 20
MAX_TOTAL_BYTES = 64 << 20
#: What the smallest file takes of a disk. Counting it bounds the number of files too.
_BLOCK_BYTES = 4096


class Run(NamedTuple):
    """One instance of a container."""

    namespace: str
    pod: str
    uid: str
    container: str
    restart_count: int


class RunLog(NamedTuple):
    run: Run
    #: Whole entries, as stored.
    entries: bytes
    #: Whether earlier entries were dropped.
    cut: bool


def runs_in(logs: Path, namespace: str, pod: str, uid: str) -> Iterator[tuple[Run, LogFile]]:
    """Yields the runs that have a file in a pod's `logs` directory, each container's oldest first."""
    with suppress(FileNotFoundError):
        for container in sorted(os.listdir(logs)):
            stems = {name.partition(".")[0] for name in os.listdir(logs / container)}
            for count in sorted(map(int, filter(str.isdecimal, stems))):
                yield Run(namespace, pod, uid, container, count), LogFile(logs / container / f"{count}.log")


class LogArchive:
    def __init__(self, directory: Path, max_total_bytes: int = MAX_TOTAL_BYTES) -> None:
        self._directory, self._max_total_bytes = directory, max_total_bytes
        #: (number, path, size) of each file, oldest first. Only a writer fills it.
        self._files: deque[tuple[int, Path, int]] = deque()
        self._total = 0
        self._warned = False

    def add(self, run: Run, source: LogFile) -> None:
        """Copies the end of a finished log. A failure is logged, not raised."""
        try:
            entries, cut = source.read_end(MAX_RUN_BYTES)
            if entries:
                self._write(run, orjson.dumps({**run._asdict(), "cut": cut}) + b"\n" + entries)
        except OSError as error:
            if not self._warned:
                log.warning("cannot keep the log of a dead container: %s", error)
            self._warned = True

    def dropped(self) -> int:
        """How many logs have made room for newer ones."""
        return next((number for number, _ in self._list()), 0)

    def read_all(self) -> Iterator[RunLog]:
        return filter(None, (_read(path) for _, path in self._list()))

    def find(self, run: Run) -> RunLog | None:
        return next((_read(path) for _, path in self._list() if path.name.endswith(_suffix(run))), None)

    def _write(self, run: Run, data: bytes) -> None:
        if not self._files:
            self._directory.mkdir(parents=True, exist_ok=True)
            for number, path in self._list():
                self._count(number, path, path.stat().st_size)
        number = self._files[-1][0] + 1 if self._files else 0
        path, unfinished = self._directory / f"{number}{_suffix(run)}", self._directory / "unfinished"
        unfinished.write_bytes(data)
        unfinished.rename(path)
        self._count(number, path, len(data))
        while self._total > self._max_total_bytes and len(self._files) > 1:
            _, oldest, size = self._files.popleft()
            self._total -= size
            oldest.unlink(missing_ok=True)

    def _count(self, number: int, path: Path, size: int) -> None:
        size += -size % _BLOCK_BYTES
        self._files.append((number, path, size))
        self._total += size

    def _list(self) -> list[tuple[int, Path]]:
        try:
            names = [(name.partition("_")[0], name) for name in os.listdir(self._directory)]
        except FileNotFoundError:
            return []
        numbered = sorted((int(number), name) for number, name in names if number.isdecimal())
        return [(number, self._directory / name) for number, name in numbered]


def _suffix(run: Run) -> str:
    return f"_{run.uid}_{run.container}_{run.restart_count}.log"


def _read(path: Path) -> RunLog | None:
    """Returns None for a file that has just been dropped, or that a power cut has damaged."""
    try:
        line, _, entries = path.read_bytes().partition(b"\n")
        header = orjson.loads(line)
        return RunLog(Run(*(header[field] for field in Run._fields)), entries, header["cut"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
