"""Runs blocking work off the event loop.

Each kind of work has a pool of its own, so that slow work of one kind never holds up another. That is why
`asyncio.to_thread`, whose one pool all callers share, is not used.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import ParamSpec, TypeVar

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
                while not result.done():
                    with suppress(asyncio.CancelledError):
                        await asyncio.wait([result])
                result.exception()  # nobody is left to hear of it
            raise
