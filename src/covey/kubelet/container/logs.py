"""Writes and reads container logs in a thread, and bounds the rate at which each container may log."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from covey.api.objects import Obj, name_of, namespace_of, uid_of
from covey.client.pod_streams import LogOptions
from covey.kubelet.container.log_archive import Run, runs_in
from covey.kubelet.container.log_file import ROTATE_AT, LogFile, LogReader, timed_lines
from covey.kubelet.directories import KubeletDirectories
from covey.kubelet.notifier import Notifier
from covey.linux.sandbox.stdio import STDOUT
from covey.linux.threads import ThreadPool

#: Counted as stored, with each line's timestamp. A container that logs faster waits, and loses nothing.
BYTES_PER_SECOND = 8 << 20
#: Output that comes in small pieces gathers in its pipe for this long.
_MIN_PAUSE_SECONDS = 0.005
_END_BYTES = 128 << 10

#: One thread, so that a read comes after every write before it. Each job handles one block.
_THREAD = ThreadPool("logs")


def retire_log(dirs: KubeletDirectories, pod: Obj, container: str, restart_count: int) -> None:
    """Moves the log of a run that `kubectl logs` can no longer ask for to the archive."""
    run = Run(namespace_of(pod), name_of(pod), uid_of(pod), container, restart_count)
    file = LogFile(dirs.logs_dir(run.uid) / container / f"{restart_count}.log")
    _THREAD.submit(dirs.log_archive.add, run, file)
    _THREAD.submit(file.remove)


async def archive_logs(dirs: KubeletDirectories, pod: Obj) -> None:
    """Copies the logs of a deleted pod to the archive."""

    def copy() -> None:
        with suppress(OSError):
            for run, file in runs_in(dirs.logs_dir(uid), namespace_of(pod), name_of(pod), uid):
                dirs.log_archive.add(run, file)

    uid = uid_of(pod)
    await _THREAD.run(copy)


async def last_lines_of(dirs: KubeletDirectories, run: Run, count: int) -> list[str]:
    """Returns the end of a run's log, from its pod's directory or from the archive."""

    def read() -> list[str]:
        file = LogFile(dirs.logs_dir(run.uid) / run.container / f"{run.restart_count}.log")
        entries, _ = file.read_end(_END_BYTES)
        if not entries and (archived := dirs.log_archive.find(run)):
            entries = b"\n".join(archived.entries.rsplit(b"\n", count + 1)[-count - 1 :])
        return [text.decode(errors="replace") for _, text in deque(timed_lines(entries), count)]

    return await _THREAD.run(read)


class ContainerLog:
    """The log of one container instance."""

    def __init__(self, path: Path, *, live: bool = False, rotate_at: int = ROTATE_AT) -> None:
        self._file = LogFile(path, rotate_at)
        self._live = live
        self._notifier = Notifier()

    def write(self, data: bytes, stream: int = STDOUT) -> asyncio.Future[None]:
        """Queues output. The caller must pass on no more until the result is done."""
        loop = asyncio.get_running_loop()
        may_continue: asyncio.Future[None] = loop.create_future()

        def on_stored(job: asyncio.Future[int]) -> None:
            self._notifier.notify()
            pause = max(_MIN_PAUSE_SECONDS, job.result() / BYTES_PER_SECOND)
            loop.call_later(pause, may_continue.set_result, None)

        job = _THREAD.submit(self._file.write, data, time.time_ns(), stream)
        asyncio.wrap_future(job).add_done_callback(on_stored)
        return may_continue

    def close(self) -> asyncio.Future[int]:
        """Ends the log. The result is done once all output is stored."""
        job = _THREAD.submit(self._file.write, b"", time.time_ns())
        self._live = False
        self._notifier.notify()
        return asyncio.wrap_future(job)

    def last_lines(self, count: int) -> bytes:
        """Returns the end of the log. It blocks, so call it in a thread."""

        def read_all() -> bytes:
            with closing(LogReader(self._file, tail=count)) as reader:
                return b"".join(iter(partial(reader.read, follow=False), None))

        return _THREAD.submit(read_all).result()

    async def read(self, options: LogOptions) -> AsyncGenerator[bytes, None]:
        left = options.limit_bytes
        reader = LogReader(
            self._file, tail=options.tail_lines, since=options.since, timestamps=options.timestamps
        )
        try:
            while left is None or left > 0:
                seen, was_live = self._notifier.count, self._live
                text = await _THREAD.run(reader.read, follow=options.follow)
                if text is None:
                    if not (options.follow and was_live):
                        return
                    await self._notifier.wait_since(seen)
                elif text:
                    yield text[:left]
                    left = None if left is None else left - len(text)
        finally:
            _THREAD.submit(reader.close)
