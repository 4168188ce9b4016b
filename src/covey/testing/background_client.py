"""Runs an API client on an event loop in its own thread, so that both sync and async tests can call it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager
from typing import Any, TypeVar

from covey.api.errors import CoveyError
from covey.client.http import HttpClient
from covey.embedded.connection import client_for, while_running
from covey.embedded.directory import ClusterDirectory

_T = TypeVar("_T")
_CLEAN_UP_SECONDS = 30  # for cancelled work, such as an apply that undoes its writes


class BackgroundClient:
    def __init__(self, directory: ClusterDirectory) -> None:
        self._directory = directory
        self._client = client_for(directory)
        self._exit_stack = AsyncExitStack()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="covey", daemon=True)
        self._thread.start()
        self._run(self._exit_stack.enter_async_context(self._client))

    def call(self, work: Callable[[HttpClient], Awaitable[_T]]) -> _T:
        __tracebackhide__ = True
        self._directory.require_running()
        try:
            return self._run(while_running(self._directory, work(self._client)))
        except CoveyError as error:
            # Drop covey's frames, so that a failed test points at its own line.
            raise error.with_traceback(None) from None

    @contextmanager
    def enter_context(self, manager: Callable[[HttpClient], AbstractAsyncContextManager[_T]]) -> Iterator[_T]:
        """Keep an async context open, within one task, for the length of a plain `with` block."""

        async def keep(entered: asyncio.Future[_T]) -> None:
            async with manager(self._client) as value:
                entered.set_result(value)
                await asyncio.Future()

        async def enter() -> tuple[asyncio.Task[None], _T]:
            entered: asyncio.Future[_T] = self._loop.create_future()
            task = asyncio.create_task(keep(entered))
            task.add_done_callback(lambda _: entered.done() or entered.cancel())
            await asyncio.wait([entered])
            if entered.cancelled():
                await task
            return task, entered.result()

        task, value = self._run(enter())
        try:
            yield value
        finally:
            if not self._loop.is_closed():
                self._run(_cancel([task]))

    def close(self) -> None:
        async def finish() -> None:
            await _cancel([task for task in asyncio.all_tasks() if task is not asyncio.current_task()])
            await self._exit_stack.aclose()

        self._run(finish())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, _T]) -> _T:
        ended = threading.Event()

        async def run() -> _T:
            try:
                return await work
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        finally:
            if future.cancel():  # on Ctrl-C or a test's timeout
                ended.wait(_CLEAN_UP_SECONDS)


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
