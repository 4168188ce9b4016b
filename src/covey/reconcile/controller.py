"""The reconcile loop that every controller shares, like controller-runtime's `Controller`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Generic

from covey.api.errors import AlreadyExists, ApiError, Conflict, CoveyError, NotFound
from covey.api.objects import dig
from covey.reconcile.actions import MAX_ACTIONS_PER_PASS, Plan
from covey.reconcile.context import Context
from covey.reconcile.executor import Executor
from covey.reconcile.workqueue import K, WorkQueue, backoff

log = logging.getLogger(__name__)

# A stale read fixes itself, so `settled` waits out this many in a row (about a second) before it reports one.
_QUIET_STALE_READS = 8


class Controller(Generic[K]):
    """Takes a key from the work queue, calls `plan` and executes the result. A failure requeues the key with
    back-off.

    `plan` reads informers and returns what to do. It is async only where it needs a live read."""

    def __init__(
        self, context: Context, name: str, plan: Callable[[K], Plan | Awaitable[Plan]], workers: int = 32
    ) -> None:
        self._context = context
        self._name = name
        self._plan = plan
        self._free_workers = asyncio.Semaphore(workers)
        self._executor = Executor(context, name)
        self._queue: WorkQueue[K] = WorkQueue()
        self._failures: dict[K, int] = {}
        self.enqueue = self._queue.add
        self.settled = self._queue.settled

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                await self._free_workers.acquire()
                group.create_task(self._process(await self._queue.get()))

    async def _process(self, key: K) -> None:
        try:
            await self._reconcile(key)
            self._failures.pop(key, None)
            self._context.reconcile_counts[self._name, "done"] += 1
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            requeue_after = backoff(failures, first=0.005, most=10)
            self._context.reconcile_counts[self._name, "retried"] += 1
            self._log_failure(key, error)
            if _is_stale_read(error) and failures <= _QUIET_STALE_READS:
                self._queue.unfinished(key, requeue_after)
            else:
                self._queue.done(key, requeue_after, self._describe(key, error))
        self._free_workers.release()

    async def _reconcile(self, key: K) -> None:
        plan = self._plan(key)
        if not isinstance(plan, Plan):
            plan = await plan
        if plan.actions:
            await self._executor.run(plan.actions[:MAX_ACTIONS_PER_PASS])
        if plan.unfinished or len(plan.actions) > MAX_ACTIONS_PER_PASS:
            self._queue.unfinished(key)
        elif plan.wake_at is None:
            self._queue.done(key)
        else:  # timers fire up to a millisecond early, which would cost a wasted pass
            self._queue.done(key, max(0.0, plan.wake_at - self._context.now()) + 0.002)

    def _describe(self, key: K, error: Exception) -> str:
        cause = str(error) if isinstance(error, CoveyError | OSError) else repr(error)
        return f"{self._name}: {cause}" if key is None else f"{self._name}: {key}: {cause}"

    def _log_failure(self, key: K, error: Exception) -> None:
        if _is_stale_read(error):
            log.debug("%s: %s: stale read: %s", self._name, key, error)
        elif isinstance(error, ApiError):
            log.warning("%s: %s: %s", self._name, key, error)
        else:
            log.error("%s: %s", self._name, key, exc_info=error)


def _is_stale_read(error: Exception) -> bool:
    return isinstance(error, Conflict | AlreadyExists | NotFound) or _is_deletion_race(error)


def _is_deletion_race(error: Exception) -> bool:
    """Whether the namespace is terminating, or the object was replaced by one with another UID."""
    causes = dig(error.details, "causes", default=()) if isinstance(error, ApiError) else ()
    return any(c.get("reason") == "NamespaceTerminating" or c.get("field") == "metadata.uid" for c in causes)
