"""Writes and reads container logs in a thread, and bounds the rate at which each container may log."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import closing
from functools import partial
from pathlib import Path

from covey.client.pod_streams import LogOptions
from covey.kubelet.container.log_file import LogFile, LogReader
from covey.kubelet.notifier import Notifier
from covey.linux.threads import ThreadPool

ROTATE_AT = 10 << 20
#: Counted as stored, with each line's timestamp. A container that logs faster waits, and loses nothing.
BYTES_PER_SECOND = 8 << 20
#: Output that comes in small pieces gathers in its pipe for this long.
_MIN_PAUSE_SECONDS = 0.005

#: One thread, so that a read comes after every write before it. Each job handles one block.
_THREAD = ThreadPool("logs")


class ContainerLog:
    """The log of one container instance."""

    def __init__(self, path: Path, *, live: bool = False, rotate_at: int = ROTATE_AT) -> None:
        self._file = LogFile(path, rotate_at)
        self._live = live
        self._notifier = Notifier()

    def write(self, data: bytes) -> asyncio.Future[None]:
        """Queues output. The caller must pass on no more until the result is done."""
        loop = asyncio.get_running_loop()
        may_continue: asyncio.Future[None] = loop.create_future()

        def on_stored(job: asyncio.Future[int]) -> None:
            self._notifier.notify()
            pause = max(_MIN_PAUSE_SECONDS, job.result() / BYTES_PER_SECOND)
            loop.call_later(pause, may_continue.set_result, None)

        job = _THREAD.submit(self._file.write, data, time.time_ns())
        asyncio.wrap_future(job).add_done_callback(on_stored)
        return may_continue

    def close(self) -> asyncio.Future[int]:
        """Ends the log. The result is done once all output is stored."""
        job = _THREAD.submit(self._file.write, b"", time.time_ns())
        self._live = False
        self._notifier.notify()
        return asyncio.wrap_future(job)

    def remove(self) -> None:
        """It blocks."""
        _THREAD.submit(self._file.remove).result()

    def last_lines(self, count: int) -> bytes:
        """It blocks."""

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
