"""Runs a coroutine in the background during a `with` block."""

import asyncio
from contextlib import asynccontextmanager


@asynccontextmanager
async def in_background(work):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(work)
        yield task
        task.cancel()
