import asyncio
import os

import pytest

from covey.linux.sandbox.stdio import StdinWriter

MORE_THAN_A_PIPE_HOLDS = bytes(range(256)) * 8192


@pytest.fixture
async def blocked():
    """A pipe's reading end, its StdinWriter, and a write that has filled the pipe."""
    reader, writer = os.pipe()
    stdin = StdinWriter(writer)
    writing = asyncio.create_task(stdin.write(MORE_THAN_A_PIPE_HOLDS))
    await asyncio.sleep(0)
    assert not writing.done()
    with open(reader, "rb", buffering=0) as pipe:
        yield pipe, stdin, writing
        stdin.close()


async def test_a_slow_reader_gets_every_byte(blocked):
    pipe, stdin, writing = blocked
    writing.add_done_callback(lambda _: stdin.close())
    assert await asyncio.to_thread(pipe.readall) == MORE_THAN_A_PIPE_HOLDS


@pytest.mark.parametrize(("end", "last_read"), [(StdinWriter.close, b""), (StdinWriter.stop, None)])
async def test_close_and_stop_end_a_blocked_write_but_only_close_sends_end_of_file(blocked, end, last_read):
    pipe, stdin, writing = blocked
    end(stdin)
    await asyncio.wait_for(writing, 5)
    os.set_blocking(pipe.fileno(), False)
    assert MORE_THAN_A_PIPE_HOLDS.startswith(pipe.readall())
    await stdin.write(b"discarded")
    assert pipe.read(1) == last_read


async def test_a_blocked_write_ends_when_the_reader_closes(blocked):
    pipe, _, writing = blocked
    pipe.close()
    assert await asyncio.wait_for(writing, 5) is None
