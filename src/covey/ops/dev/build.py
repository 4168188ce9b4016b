"""Runs the command of `--build`."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import closing, suppress
from typing import BinaryIO

from covey.ops.pod_logs import lines_of

_LAST_LINES_SECONDS = 0.25
_STOP_SECONDS = 1


async def run_build(command: str, show: Callable[[str], None], tasks: asyncio.TaskGroup) -> int:
    """Returns once the shell has exited. A daemon that it leaves may go on printing, to a task of `tasks`."""
    reading, writing = os.pipe()  # with a pipe of its own, asyncio would wait for the daemon too
    with open(writing, "wb") as output:
        relay = tasks.create_task(_relay(open(reading, "rb", buffering=0), show))  # noqa: SIM115
        process = await asyncio.create_subprocess_shell(
            command, stdin=asyncio.subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        code = await process.wait()
    except asyncio.CancelledError:
        await _stop(process)
        raise
    await asyncio.wait([relay], timeout=_LAST_LINES_SECONDS)
    return code


async def _relay(pipe: BinaryIO, show: Callable[[str], None]) -> None:
    reader = asyncio.StreamReader()

    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await reader.read(65536):
            yield chunk

    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)
    with closing(transport):
        async for line in lines_of(chunks()):
            show(line)


async def _stop(process: asyncio.subprocess.Process) -> None:
    """The shell may die at once, so its whole group gets the time, and then SIGKILL."""
    with suppress(ProcessLookupError, PermissionError, TimeoutError):
        os.killpg(process.pid, signal.SIGTERM)
        try:
            async with asyncio.timeout(_STOP_SECONDS):
                while True:
                    await asyncio.sleep(0.02)
                    os.killpg(process.pid, 0)  # raises once the group is empty
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), _STOP_SECONDS)
