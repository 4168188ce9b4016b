"""Runs blocking work off the event loop.

Each kind of work has a pool of its own, so that slow work of one kind never holds up another. That is why
`asyncio.to_thread`, whose one pool all callers share, is not used.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


class ThreadPool:
    """Up to `size` threads, each started when it is first needed. With one, jobs run in order."""

    def __init__(self, name: str, size: int = 1) -> None:
        self._executor = ThreadPoolExecutor(size, thread_name_prefix=name)

    def submit(self, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        """Queues a job at once, for a caller that cannot await it."""
        return self._executor.submit(function, *args, **kwargs)

    async def run(self, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Returns the function's result.

        If the caller is cancelled, a job that has not begun is dropped, and one that has is awaited first:
        the caller's clean-up never races with it.
        """
        job = self.submit(function, *args, **kwargs)
        result = asyncio.wrap_future(job)
        try:
            return await asyncio.shield(result)
        except asyncio.CancelledError:
            if not job.cancel():
                await _wait_despite_cancellation(result)
                result.exception()  # retrieved, so that asyncio does not log it
            raise


class LoopThread:
    """An event loop of its own, for coroutines that mix network and file work."""

    def __init__(self, name: str) -> None:
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    async def run(self, work: Coroutine[Any, Any, _T]) -> _T:
        """If the caller is cancelled, the work is cancelled too, and awaited."""
        started: list[asyncio.Task[_T]] = []
        job: Future[asyncio.Task[_T]] = Future()

        def start() -> None:
            started.append(self._loop.create_task(work))
            started[0].add_done_callback(job.set_result)

        self._loop.call_soon_threadsafe(start)
        ended = asyncio.wrap_future(job)
        try:
            return (await asyncio.shield(ended)).result()
        except asyncio.CancelledError:
            with suppress(RuntimeError):  # the loop is closed, so the work has ended
                self._loop.call_soon_threadsafe(lambda: started[0].cancel())
            await _wait_despite_cancellation(ended)
            raise

    def close(self) -> None:
        """Cancels what still runs, and blocks until that has ended."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())


async def _wait_despite_cancellation(future: asyncio.Future[Any]) -> None:
    while not future.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([future])
