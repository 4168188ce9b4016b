import asyncio
import re
import resource
import time

import pytest

from covey.client.pod_streams import LogOptions
from covey.kubelet.container.log_file import LogFile
from covey.kubelet.container.logs import BYTES_PER_SECOND, ContainerLog


async def read(log, **options):
    return b"".join([chunk async for chunk in log.read(LogOptions(**options))])


def lines(numbers):
    return b"".join(b"%d\n" % number for number in numbers)


@pytest.fixture
def log(tmp_path):
    return ContainerLog(tmp_path / "0.log", live=True, rotate_at=100_000)


async def test_any_bytes_come_back_as_written(log):
    chunks = [b"a", b"b\n\n\r\n\xff\0", b"x" * 40_000, b"\nno newline"]
    for chunk in chunks:
        log.write(chunk)
    await log.close()
    assert await read(log) == b"".join(chunks)
    stamped = await read(log, timestamps=True)
    assert re.sub(rb"(?m)^[\d-]{10}T[\d:]{8}\.\d{9}Z ", b"", stamped) == b"".join(chunks)
    assert await read(log, limit_bytes=2) == b"ab"


@pytest.mark.parametrize("tail", [0, 1, 500, 2500, 3000, 10**9])
async def test_tail_reaches_across_a_rotation(log, tmp_path, tail):
    for start in range(0, 3000, 100):
        log.write(lines(range(start, start + 100)))
    assert await read(log, tail_lines=tail) == lines(range(max(0, 3000 - tail), 3000))
    assert len(list(tmp_path.iterdir())) == 2


async def test_since_skips_earlier_lines(log):
    log.write(b"old\n")
    since = time.time()
    log.write(b"new\n")
    assert await read(log, since=since) == b"new\n"


async def test_a_follower_misses_nothing_while_rotation_bounds_the_disk(log, tmp_path):
    follower = log.read(LogOptions(follow=True))
    for start in range(0, 20_000, 500):
        waiting = asyncio.ensure_future(anext(follower))
        log.write(lines(range(start, start + 500)))
        assert await waiting == lines(range(start, start + 500))
    await log.close()
    assert [chunk async for chunk in follower] == []
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 250_000


async def test_a_writer_waits_in_proportion_to_what_it_stored(tmp_path, monkeypatch):
    loop, pauses = asyncio.get_running_loop(), []
    monkeypatch.setattr(loop, "call_later", lambda wait, *call: pauses.append(wait) or loop.call_soon(*call))
    await ContainerLog(tmp_path / "0.log", live=True).write(b"y\n" * 32768)
    assert pauses == [(tmp_path / "0.log").stat().st_size / BYTES_PER_SECOND]


LONG = b"x" * 20_000


@pytest.mark.parametrize(
    ("before", "lost", "after", "expected"),
    [
        (b"one\n", b"two\nthree\n", b"four\n", b"one\nfour\n"),
        (b"one\n", LONG, b"its end\ntwo\n", b"one\ntwo\n"),
        (LONG, b"its end\n", b"two\n", LONG + b"\ntwo\n"),
    ],
    ids=["whole lines", "a long line's start", "a long line's end"],
)
async def test_a_full_disk_neither_tears_lines_nor_joins_them(tmp_path, before, lost, after, expected):
    file, limits = LogFile(tmp_path / "0.log", 10**9), resource.getrlimit(resource.RLIMIT_FSIZE)
    file.write(before, 0)
    resource.setrlimit(resource.RLIMIT_FSIZE, (file.path.stat().st_size + 42, limits[1]))
    try:
        file.write(lost, 0)  # as on a full disk, one write is short and the next fails
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    file.write(after, 0)
    assert await read(ContainerLog(file.path)) == expected


async def test_last_lines_include_what_was_just_written(log):
    log.write(lines(range(100)))
    assert log.last_lines(2) == b"98\n99\n"


async def test_lines_stay_whole_when_the_two_streams_take_turns(log):
    for chunk, stream in ((b"error: ", 2), (b"4", 1), (b"2\n", 1), (b"next", 1), (b"disk full\nlast", 2)):
        log.write(chunk, stream)
    await log.close()
    assert await read(log) == b"42\nerror: disk full\nnextlast"
