import asyncio
import threading

import pytest

from covey.linux.threads import LoopThread, ThreadPool


async def test_a_busy_pool_does_not_hold_up_another():
    slow, other, release = ThreadPool("slow", 2), ThreadPool("other"), threading.Event()
    jobs = [asyncio.create_task(slow.run(release.wait, 30)) for _ in range(40)]
    assert await other.run(lambda: threading.current_thread().name) == "other_0"
    assert not any(job.done() for job in jobs)
    release.set()
    assert all(await asyncio.gather(*jobs))


async def test_cancelling_awaits_a_running_job_and_drops_a_queued_one():
    pool, begun, release, done = ThreadPool("one"), threading.Event(), threading.Event(), []

    def job(name):
        begun.set()
        release.wait(30)
        done.append(name)

    running, queued = (asyncio.create_task(pool.run(job, name)) for name in ("running", "queued"))
    await ThreadPool("waiter").run(begun.wait, 30)
    running.cancel()
    queued.cancel()
    await asyncio.wait([queued])
    assert not running.done()
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await running
    await pool.run(done.append, "next")
    assert done == ["running", "next"]


async def test_a_loop_thread_may_block_and_ends_its_work_when_closed():
    thread, release, ended = LoopThread("other"), threading.Event(), []

    async def block():
        return release.wait(30), threading.current_thread().name

    async def linger():
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    lingering, blocked = asyncio.create_task(thread.run(linger())), asyncio.create_task(thread.run(block()))
    asyncio.get_running_loop().call_soon(release.set)
    assert await blocked == (True, "other")
    thread.close()
    await asyncio.wait([lingering])
    assert ended == [True]
