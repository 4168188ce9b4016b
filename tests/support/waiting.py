"""Wait on conditions, never on sleeps."""

import asyncio
import inspect
import time
from contextlib import asynccontextmanager, suppress

from covey.api.errors import NotFound

_NOT_YET = (AssertionError, NotFound)


def until(check, timeout=30):
    """The first truthy result of `check`. An AssertionError or NotFound counts as not yet."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(*_NOT_YET):
            if result := check():
                return result
        time.sleep(0.02)
    result = check()
    assert result, f"still {result!r} after {timeout} s"
    return result


async def eventually(check, timeout=30):
    """`until` for async tests; `check` may be async."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            result = await result if inspect.isawaitable(result) else result
            assert result, f"still {result!r} after {timeout} s"
        except _NOT_YET:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.005)
        else:
            return result


@asynccontextmanager
async def running(context, *components):
    """Run components, built on `context`, for the length of the block."""
    task = asyncio.create_task(context.run(components))
    try:
        await context.informers.synced()
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
