"""Relays the streams of an exec session, like client-go's `remotecommand.Executor`."""

import asyncio
from collections.abc import AsyncIterator, Callable

from covey.client.pod_streams import Channel, ExecSession

OnOutput = Callable[[Channel, bytes], object]


async def relay_streams(session: ExecSession, stdin: AsyncIterator[bytes] | None, on_output: OnOutput) -> int:
    """Relay input and output until the command ends, and return its exit code."""

    async def feed(source: AsyncIterator[bytes]) -> None:
        async for chunk in source:
            await session.write(chunk)
        await session.close_stdin()

    feeding = [asyncio.create_task(feed(stdin))] if stdin else []
    try:
        while output := await session.read():
            on_output(*output)
        return await session.wait()
    finally:
        for task in feeding:
            task.cancel()
        await asyncio.gather(*feeding, return_exceptions=True)  # a command need not read its input
        await session.close()
